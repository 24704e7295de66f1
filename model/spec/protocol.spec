; The slot and close protocol of one context: Exclusive, Once, Unused and Ordered.
; src/lib.rs describes the language.
;
; There is no program counter, so a thread may re-enter and work on many slots at once.

;;; State

(sort Thread 2)
(sort Slot 1)

; A slot's word (slot/state.rs).
(enum Word Unborn Idle Held Ended)
(observed word (Slot) Word Unborn)
(observed holder (Slot) Thread any)
(observed frozen (Slot) Bool false)
(observed owned (Slot) Bool false)      ; it is held, and names no thread
(observed parked (Slot) Bool false)     ; its lease is in the ledger, for whoever shows its ticket first

; The lock, and what it guards (context/state.rs). Word operations interleave with a critical section.
(enum Phase Open Closing Finishing Closed)
(enum Fate Destroy Abandon Exit)
(observed locked (Thread) Bool false)
(observed phase () Phase Open)
(observed finisher () Thread any)
(observed fate () Fate Destroy)
(observed listed (Slot) Bool false)
(observed ending (Thread) Bool false)   ; it is in `State::callers`

; What the platform and the user see.
(enum Use Nothing Creating Leasing Destroying Abandoning)
(enum Call Quiet Callback Release)
(observed doing (Thread Slot) Use Nothing)
(observed running (Thread) Call Quiet)
(observed made (Slot) Bool false)
(observed over () Bool false)           ; a callback or the release has begun, or a close succeeded
(observed dead () Bool false)           ; foreign code has reset the context
(observed given_up () Bool false)       ; the user has called `abandon`
(observed exiting () Bool false)        ; somebody has called the exit gate
(observed in_table () Bool true)
(observed passed (Thread) Bool false)   ; this thread's exit gate said that all others are done
(observed gone (Thread) Bool false)

; What a thread has learnt from its own steps. The proof shows that it stays true.
(enum Role
  NoRole
  Empty         ; it added the slot, which has no handle
  Filled        ; its create succeeded, and it has yet to look at the phase
  Holds         ; it may lease the handle, or give it back
  Claimed       ; it has won the ticket, but the word does not name it yet
  MustReturn    ; it took the word over once vendor calls were illegal, so it can only give it back
  JustEnded     ; it ended the word in this critical section
  MayDestroy    ; it must end the handle, and the fate was Destroy
  MustAbandon)
(enum Stage Away Entered MayCall MustSkip Released Left)   ; its place in `finish_close`
(hidden role (Thread Slot) Role NoRole)
(hidden stage (Thread) Stage Away)
(hidden kept (Slot) Bool false)         ; it was found idle as it was frozen, or was given back frozen
(hidden alone (Thread) Bool false)      ; it saw no other thread busy behind the shut gate

; History, which no guard reads.
(enum Count Never Once Twice)
(hidden ends (Slot) Count Never)
(hidden ender (Slot) Thread any)
(hidden releases () Count Never)
(hidden late () Bool false)             ; a word was taken after the context began to close

(define live (x) (in (word x) Idle Held))
(define excused () (or dead given_up exiting))
(define another (count) (ite (= count Never) Once Twice))
(define holds (u x) (or (in (role u x) Empty Filled Holds MustReturn) (in (doing u x) Creating Leasing)))
(define in_batch (u x)
  (or (in (role u x) MayDestroy MustAbandon) (in (doing u x) Destroying Abandoning)))
(define must_end (u x) (in (role u x) JustEnded MayDestroy MustAbandon))
(define busy_beside (me)                ; GateWait::look
  (or (and (= phase Finishing) (distinct finisher me))
      (exists ((u Thread)) (and (ending u) (distinct u me)))
      (exists ((x Slot)) (and (live x) (not (owned x)) (not (and (= (word x) Held) (= (holder x) me)))))))

;;; The warm path: one compare-and-swap each, and no lock

(action warm_take ((t Thread) (s Slot))
  (require idle (= (word s) Idle))
  (require unfrozen (not (frozen s)))
  (also present (not (gone t)))
  (set (word s) Held) (set (holder s) t) (set (role t s) Holds)
  (set late (or late (distinct phase Open))))

(action warm_give_back ((t Thread) (s Slot))
  (require holder (= (role t s) Holds))
  (require unfrozen (not (frozen s)))
  (set (word s) Idle) (set (frozen s) false) (set (role t s) NoRole))

;;; The lock. A wait is an unlock and a later lock.

(action lock ((t Thread))
  (require free (forall ((u Thread)) (not (locked u))))
  (also present (not (gone t)))
  (set (locked t) true))

; The thread leaves with what it has read: the phase after a create, and the fate before an end.
(action unlock ((t Thread))
  (require batch_named (forall ((x Slot)) (=> (= (role t x) JustEnded) (ending t))))
  (also under_lock (locked t))
  (set (locked t) false)
  (forall ((x Slot)) (set (listed x) (live x)))
  (forall ((x Slot)) (set (role t x)
    (ite (and (= (role t x) Filled) (= phase Open)) Holds
    (ite (must_end t x) (ite (= fate Destroy) MayDestroy MustAbandon)
    (role t x)))))
  (set (stage t)
    (ite (in (stage t) Away Released Left) (stage t) (ite (= fate Destroy) MayCall MustSkip)))
  (set (alone t) (or (alone t) (and (= fate Exit) (not (busy_beside t))))))

;;; Words under the lock. These writes are unconditional: only a thread's role keeps them right.

(action add_slot ((t Thread) (s Slot))
  (require new (= (word s) Unborn))
  (require open (= phase Open))
  (also under_lock (locked t))
  (set (word s) Held) (set (holder s) t) (set (frozen s) true) (set (role t s) Empty)
  (set late (or late (distinct phase Open))))

; A search, trim, close, abandon, gate, exiting thread, change of policy or drop of a pool looks at a slot.
(action freeze ((t Thread) (s Slot))
  (also under_lock (locked t))
  (also born (distinct (word s) Unborn))
  (set (frozen s) true) (set (kept s) (= (word s) Idle)))

; A slot that is promised, or set aside, is taken without another look.
(action take ((t Thread) (s Slot) (flag Bool))
  (require saw_idle (kept s))
  (also under_lock (locked t))
  (require open (= phase Open))
  (set (kept s) false)
  (set (word s) Held) (set (holder s) t) (set (frozen s) flag) (set (role t s) Holds)
  (set late (or late (distinct phase Open))))

(action give_back ((t Thread) (s Slot) (flag Bool))
  (require holder (in (role t s) Filled Holds MustReturn))
  (require stays_frozen (or flag (= phase Open)))
  (also under_lock (locked t))
  (set (word s) Idle) (set (frozen s) flag) (set (role t s) NoRole) (set (kept s) flag))

; Trim, close, abandon, the gate, thread exit and the drop of a pool all race for an idle slot with this action.
(action end_idle ((t Thread) (s Slot))
  (require saw_idle (kept s))
  (require under_lock (locked t))
  (set (kept s) false)
  (set (word s) Ended) (set (frozen s) true) (set (role t s) JustEnded) (set (ender s) t))

; A handle comes back after the drop of its pool, or a per-thread one after its thread's exit hook.
(action end_orphan ((t Thread) (s Slot))
  (require holder (in (role t s) Filled Holds MustReturn))
  (require under_lock (locked t))
  (set (word s) Ended) (set (frozen s) true) (set (role t s) JustEnded) (set (ender s) t))

(action end_empty ((t Thread) (s Slot))
  (require empty (= (role t s) Empty))
  (also under_lock (locked t))
  (set (word s) Ended) (set (frozen s) true) (set (role t s) NoRole))

;;; Leases that any thread may end (ledger.rs)

(action park ((t Thread) (s Slot))
  (require holder (= (role t s) Holds))
  (set (parked s) true) (set (role t s) NoRole))

(action disown ((t Thread) (s Slot))
  (require parked (parked s))
  (also holder (= (holder s) t))
  (also under_lock (locked t))
  (set (owned s) true) (set (frozen s) true))

; One compare-and-swap. The first thread's release, the end of that thread and any other thread race with it.
(action redeem ((t Thread) (s Slot))
  (require parked (parked s))
  (set (parked s) false) (set (role t s) (ite (and (= (holder s) t) (not (owned s))) Holds Claimed)))

(action take_over ((t Thread) (s Slot))
  (require claimed (= (role t s) Claimed))
  (also under_lock (locked t))
  (set (holder s) t) (set (owned s) false) (set (frozen s) true)
  (set (role t s) (ite (= fate Destroy) Holds MustReturn)))

;;; Handles

(action begin_create ((t Thread) (s Slot))
  (require empty (= (role t s) Empty))
  (also unlocked (not (locked t)))
  (set (doing t s) Creating) (set (role t s) NoRole))

(action create_succeeds ((t Thread) (s Slot))
  (require creating (= (doing t s) Creating))
  (set (doing t s) Nothing) (set (made s) true) (set (role t s) Filled))

(action create_fails ((t Thread) (s Slot))
  (require creating (= (doing t s) Creating))
  (set (doing t s) Nothing) (set (role t s) Empty))

(action begin_lease ((t Thread) (s Slot))
  (require holder (= (role t s) Holds))
  (also unlocked (not (locked t)))
  (set (doing t s) Leasing) (set (role t s) NoRole))

(action end_lease ((t Thread) (s Slot))
  (require leasing (= (doing t s) Leasing))
  (set (doing t s) Nothing) (set (role t s) Holds))

(action begin_batch ((t Thread))
  (also under_lock (locked t))
  (set (ending t) true))

(action begin_destroy ((t Thread) (s Slot))
  (require may_destroy (= (role t s) MayDestroy))
  (also unlocked (not (locked t)))
  (set (doing t s) Destroying) (set (role t s) NoRole) (set (ends s) (another (ends s))))

(action begin_abandon ((t Thread) (s Slot))
  (require must_abandon (or (= (role t s) MustAbandon) (and (= (role t s) MayDestroy) dead)))
  (also unlocked (not (locked t)))
  (set (doing t s) Abandoning) (set (role t s) NoRole) (set (ends s) (another (ends s))))

; A destroy, failed or not, or an abandon returns.
(action handle_ended ((t Thread) (s Slot))
  (also ending (in (doing t s) Destroying Abandoning))
  (set (doing t s) Nothing))

(action end_batch ((t Thread))
  (require all_returned (forall ((x Slot)) (not (in_batch t x))))
  (also under_lock (locked t))
  (set (ending t) false))

;;; Close, abandon and the exit gate

(action begin_closing ((t Thread))
  (require open (= phase Open))
  (require all_frozen (forall ((x Slot)) (=> (live x) (frozen x))))
  (also under_lock (locked t))
  (set phase Closing))

(action revoke ((t Thread))
  (require has_cause (or dead given_up))
  (also first (= fate Destroy))
  (also closing (distinct phase Open))
  (also under_lock (locked t))
  (set fate Abandon))

(action shut_gate ((t Thread))
  (require has_cause exiting)
  (require closing (distinct phase Open))
  (also under_lock (locked t))
  (set fate Exit))

(action begin_finishing ((t Thread))
  (require under_lock (locked t))
  (require closing (= phase Closing))
  (require no_slot (forall ((x Slot)) (not (live x))))
  (require no_batch (forall ((u Thread)) (not (ending u))))
  (require none_in_hand (forall ((x Slot)) (distinct (role t x) JustEnded)))
  (also not_exiting (distinct fate Exit))
  (set phase Finishing) (set finisher t) (set (stage t) Entered))

(action begin_callback ((t Thread))
  (require may_call (= (stage t) MayCall))
  (also quiet (= (running t) Quiet))
  (also unlocked (not (locked t)))
  (set (running t) Callback) (set over true))

(action begin_release ((t Thread))
  (require may_call (= (stage t) MayCall))
  (also quiet (= (running t) Quiet))
  (also unlocked (not (locked t)))
  (set (running t) Release) (set over true)
  (set (stage t) Released) (set releases (another releases)))

(action call_returns ((t Thread))
  (also calling (distinct (running t) Quiet))
  (set (running t) Quiet))

; The finisher's last step before it locks again. From here on, a gate does not meet the context.
(action leave_table ((t Thread))
  (require finisher (distinct (stage t) Away))
  (require quiet (= (running t) Quiet))
  (also unlocked (not (locked t)))
  (set in_table false) (set (stage t) Left))

; The gate shuts between two callbacks.
(action stop_finishing ((t Thread))
  (require unreleased (in (stage t) Entered MayCall MustSkip))
  (require quiet (= (running t) Quiet))
  (also exiting (= fate Exit))
  (also under_lock (locked t))
  (set phase Closing) (set (stage t) Away))

(action end_finishing ((t Thread))
  (require finisher (distinct (stage t) Away))
  (require quiet (= (running t) Quiet))
  (also under_lock (locked t))
  (set phase Closed) (set (stage t) Away))

(action close_succeeds ((t Thread))
  (require closed (= phase Closed))
  (set over true))

(action gate_passes ((t Thread))
  (require alone (or (alone t) (not in_table)))
  (set (passed t) true))

;;; The world outside

(action reset ((t Thread))
  (set dead true))

(action call_abandon ((t Thread))
  (set given_up true))

(action call_gate ((t Thread))
  (set exiting true))

; The exit hook's own steps are `lock`, `freeze`, `end_idle` and so on. This comes after them.
(action thread_gone ((t Thread))
  (also leaves_nothing
    (and (not (locked t)) (not (ending t)) (= (stage t) Away)
         (forall ((x Slot)) (and (= (role t x) NoRole) (= (doing t x) Nothing)))))
  (set (gone t) true))

;;; What is proved

; A lease that is in the ledger lasts too.
(define is_leased (u x) (or (= (doing u x) Leasing) (parked x)))

; While a lease lasts, no other thread uses its handle, and no thread can begin to.
(theorem Exclusive (forall ((t Thread) (u Thread) (s Slot))
  (=> (is_leased t s)
      (and (distinct (role u s) Holds) (or (= u t) (= (doing u s) Nothing))))))

(theorem Once (forall ((t Thread) (s Slot))
  (and (distinct (ends s) Twice)
       (=> (= (ends s) Once) (made s))
       (=> (= (doing t s) Creating) (not (made s)))
       (=> (and over (made s)) (= (ends s) Once))
       (=> (= (doing t s) Abandoning) excused))))

(theorem Unused (forall ((t Thread) (s Slot))
  (and (not late)
       (=> (is_leased t s) (and (made s) (= (ends s) Never) (not over))))))

(theorem Ordered (forall ((t Thread) (s Slot))
  (=> over (= (doing t s) Nothing))))

; One release at most, after every callback. Neither outlasts the close.
(theorem Released (forall ((t Thread))
  (and (distinct releases Twice)
       (=> (= (running t) Callback) (= releases Never))
       (=> (= phase Closed) (= (running t) Quiet)))))

; Once the exit gate has passed, no other thread is in a vendor call or lease, or begins one. What is done
; with a lease while it is in the ledger counts as done by the thread that its word names.
(theorem Gate (forall ((t Thread) (u Thread) (s Slot))
  (=> (and (passed t) (distinct u t))
      (and (= (running u) Quiet) (in (doing u s) Nothing Abandoning)
           (=> (and (parked s) (not (owned s))) (= (holder s) t))))))

;;; The inductive invariant

(invariant one_lock (forall ((t Thread) (u Thread))
  (=> (and (locked t) (locked u)) (= t u))))

(invariant one_role (forall ((t Thread) (s Slot))
  (or (= (role t s) NoRole) (= (doing t s) Nothing))))

; Only the holder touches a handle: the thread that a live word names, or that ended the word.
(invariant holder_is_named (forall ((t Thread) (s Slot))
  (=> (holds t s) (and (= (word s) Held) (= (holder s) t) (not (owned s)) (not (parked s))))))

(invariant one_ticket (forall ((t Thread) (u Thread) (s Slot))
  (and (=> (or (parked s) (owned s) (= (role t s) Claimed)) (and (= (word s) Held) (made s)))
       (=> (= (role t s) Claimed)
           (and (not (parked s)) (not (holds u s)) (=> (= (role u s) Claimed) (= u t)))))))

(invariant ender_is_last (forall ((t Thread) (s Slot))
  (=> (or (must_end t s) (in_batch t s)) (and (= (word s) Ended) (= (ender s) t) (made s)))))

; A frozen word changes only under the lock.
(invariant frozen_stays_idle (forall ((s Slot))
  (=> (kept s) (and (= (word s) Idle) (frozen s)))))

(invariant closing_is_frozen (forall ((s Slot))
  (and (not late) (=> (and (distinct phase Open) (live s)) (frozen s)))))

(invariant handle_exists (forall ((t Thread) (s Slot))
  (and (=> (or (= (word s) Unborn) (= (role t s) Empty) (= (doing t s) Creating)) (not (made s)))
       (=> (or (= (word s) Idle) (in (role t s) Filled Holds MustReturn) (= (doing t s) Leasing)) (made s)))))

; The handle of an ended word has ended, or else exactly one thread is still to end it.
(invariant ends_once (forall ((s Slot))
  (= (ends s)
     (ite (and (= (word s) Ended) (made s) (not (must_end (ender s) s))) Once Never))))

(invariant ends_are_named (forall ((t Thread) (s Slot))
  (and (=> (= (role t s) JustEnded) (locked t)) (=> (in_batch t s) (ending t)))))

(invariant abandon_has_cause (forall ((t Thread) (s Slot))
  (=> (or (distinct fate Destroy) (= (role t s) MustAbandon) (= (doing t s) Abandoning)) excused)))

(invariant finishing_is_empty (forall ((t Thread) (s Slot))
  (=> (or over (in phase Finishing Closed))
      (and (distinct phase Open) (not (live s)) (not (must_end t s)) (not (in_batch t s))))))

(invariant one_finisher (forall ((t Thread))
  (and (=> (distinct (stage t) Away) (and (= phase Finishing) (= finisher t)))
       (=> (= (running t) Callback) (in (stage t) MayCall MustSkip))
       (=> (= (running t) Release) (= (stage t) Released)))))

(invariant release_is_last
  (or (= releases Never)
      (and (= releases Once) (or (= phase Closed) (in (stage finisher) Released Left)))))

(invariant leaving_is_last (forall ((t Thread))
  (=> (not in_table)
      (and (= (running t) Quiet) (or (= phase Closed) (= (stage finisher) Left))))))

(invariant exit_is_closing (=> (= fate Exit) (distinct phase Open)))

(invariant gate_holds (forall ((t Thread) (u Thread) (s Slot))
  (and (=> (passed t) (or (alone t) (not in_table)))
       (=> (alone t) (and (distinct fate Destroy) (distinct phase Open)))
       (=> (and (alone t) (distinct u t))
           (and (=> (holds u s) (= (role u s) MustReturn)) (distinct (role u s) MayDestroy)
                (=> (and (parked s) (not (owned s))) (= (holder s) t))
                (distinct (doing u s) Destroying) (not (in (stage u) MayCall Released))
                (= (running u) Quiet))))))
