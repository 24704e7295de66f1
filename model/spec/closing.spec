; The waits of a closer and of the exit gate in one context: neither misses a wake-up, and each ends.
; src/lib.rs describes the language. Only waits with no time limit are here, since the others end anyway.
;
; protocol.spec proves that once a context is closing, no slot is added or taken, and that each is frozen.
; So from then on everything here changes under the lock.

;;; State

(sort Thread 2)
(sort Slot 1)

(enum Word Absent Idle Held)
(observed word (Slot) Word Absent)
(observed holder (Slot) Thread any)
(observed owned (Slot) Bool false)        ; its lease belongs to no thread

(enum Phase Open Closing Finishing Closed)
(observed phase () Phase Open)
(observed finisher () Thread any)
(observed exiting () Bool false)          ; the exit gate has shut
(observed caller (Thread) Bool false)     ; it is making vendor calls that no slot shows
(observed drained (Thread) Bool false)    ; it is ending, and has begun to wait for its per-thread stream

(enum Role Bystander Closer Gate)         ; a role lasts from a thread's first sleep until its call returns
(observed role (Thread) Role Bystander)
(observed asleep (Thread) Bool false)

; The lock, and what its holder knows.
(observed locked (Thread) Bool false)
(hidden owed () Bool false)               ; it has changed something that sleepers wait for
(hidden in_hand () Bool false)            ; it has ended a slot, whose handle it must end next

(define finishing (u) (and (= phase Finishing) (= finisher u)))
(define holds (u x) (and (= (word x) Held) (= (holder x) u) (not (owned x))))
(define busy (u) (or (caller u) (finishing u) (exists ((x Slot)) (holds u x))))
(define others_busy (me) (exists ((u Thread)) (and (distinct u me) (busy u))))
(define some_owned () (exists ((x Slot)) (and (= (word x) Held) (owned x))))
(define nobody_busy () (and (not some_owned) (forall ((u Thread)) (not (busy u)))))
; A closer waits for an owned lease, and the gate does not.
(define must_wait (me as) (or (others_busy me) (and (= as Closer) some_owned)))
(define somebody_locked () (exists ((u Thread)) (locked u)))

; A thread that is still busy may put off the wake-up, since every sleeper still waits for it.
(define paid (u) (or (not owed) (busy u)))

;;; The lock, and sleeping

(action lock ((t Thread))
  (also free (not somebody_locked))
  (require awake (not (asleep t)))
  (set (locked t) true))

(action unlock ((t Thread))
  (require under_lock (locked t))
  (require paid (paid t))
  (require not_waiting (or (= (role t) Bystander) (and (= (role t) Closer) (busy t))))
  (set (locked t) false) (set owed false) (set in_hand false))

(action sleep ((t Thread) (as Role))
  (also under_lock (locked t))
  (require paid (paid t))
  (require closing (distinct phase Open))
  (require has_cause (must_wait t as))
  (also same_role (and (in (role t) Bystander as) (distinct as Bystander)))
  (require gate_is_shut (=> (= as Gate) exiting))
  (set (asleep t) true) (set (role t) as)
  (set (locked t) false) (set owed false) (set in_hand false))

(action notify_all ((t Thread))
  (also under_lock (locked t))
  (forall ((u Thread)) (set (asleep u) false)) (set owed false))

; The condition variable wakes its thread for no reason.
(action wake ((t Thread))
  (set (asleep t) false))

(action return ((t Thread))
  (also under_lock (locked t))
  (also done (ite (= (role t) Gate) (not (others_busy t)) (or exiting (= phase Closed))))
  (set (role t) Bystander) (set (asleep t) false))

;;; Slots and calls

(action give_back ((t Thread) (s Slot))
  (require under_lock (locked t))
  (require held (= (word s) Held))
  (also holder (and (= (holder s) t) (not (owned s))))
  (also closing (distinct phase Open))
  (set (word s) Idle) (set owed true))

(action end_slot ((t Thread) (s Slot))
  (require under_lock (locked t))
  (require live (distinct (word s) Absent))
  (also closing (distinct phase Open))
  (set (word s) Absent) (set in_hand true) (set owed (or owed (= (word s) Held))))

(action disown ((t Thread) (s Slot))
  (require under_lock (locked t))
  (also holder (holds t s))
  (set (owned s) true) (set owed (or owed (distinct phase Open))))

; A thread is about to end a lease that it has taken from the ledger.
(action take_over ((t Thread) (s Slot))
  (require under_lock (locked t))
  (also held (= (word s) Held))
  (set (holder s) t) (set (owned s) false))

; While the context is open, anything may happen to a slot.
(action use_slot ((t Thread) (s Slot) (new Word))
  (require open (= phase Open))
  (set (word s) new) (set (holder s) t))

; A thread begins to end handles. Or it asks whether the context is alive, as `leasehold_stats` does, but only
; while that is open. So however often a closing context is polled, that gives it no new caller.
(action begin_calls ((t Thread))
  (require has_handle (or in_hand (= phase Open)))
  (also under_lock (locked t))
  (set (caller t) true) (set in_hand false))

(action begin_drain ((t Thread))
  (require once (not (drained t)))
  (also under_lock (locked t))
  (also alive (in phase Open Closing))
  (set (drained t) true) (set (caller t) true))

(action end_calls ((t Thread))
  (require under_lock (locked t))
  (also caller (caller t))
  (set (caller t) false) (set owed (or owed (distinct phase Open))))

;;; The phases

(action begin_closing ((t Thread))
  (require open (= phase Open))
  (also under_lock (locked t))
  (set phase Closing))

(action shut_gate ((t Thread))
  (also under_lock (locked t))
  (set exiting true))

(action begin_finishing ((t Thread))
  (require closing (= phase Closing))
  (require not_exiting (not exiting))
  (also under_lock (locked t))
  (also empty (and nobody_busy (forall ((x Slot)) (= (word x) Absent))))
  (set phase Finishing) (set finisher t))

; The exit gate cuts the callbacks short, or else they and the release have returned.
(action end_finishing ((t Thread) (cut_short Bool))
  (require under_lock (locked t))
  (also finisher (finishing t))
  (require has_cause (=> cut_short exiting))
  (set phase (ite cut_short Closing Closed)) (set owed true))

;;; What is proved

(theorem NoLostWakeUp (forall ((u Thread))
  (=> (and (asleep u) (not somebody_locked)) (must_wait u (role u)))))

(define some_idle () (exists ((x Slot)) (= (word x) Idle)))
(define is_over () (or exiting (= phase Closed)))

(progress CloserFinishes ((w Thread))
  (while (= (role w) Closer))
  (rank (those ((u Thread)) (not (drained u)))
        (those ((x Slot)) (distinct (word x) Absent))
        (those ((x Slot)) (= (word x) Held))
        in_hand
        (those ((u Thread)) (caller u))
        (and (= phase Closing) (not exiting))
        (= phase Finishing)
        (and nobody_busy (asleep w))
        (and nobody_busy (not (locked w))))
  ; Leases are dropped, owned ones too, and vendor calls and callbacks return.
  (helps give_back (and (= (word s) Held) (= (holder s) t)) (given under_lock holder))
  (helps end_calls (caller t) (given under_lock))
  (helps end_finishing (and (finishing t) (not cut_short)) (given under_lock))
  ; The mutex is fair, and a thread that has it goes on.
  (helps notify_all (and nobody_busy (locked t) (asleep w)))
  (helps lock (and nobody_busy (= t w) (not (asleep w)) (not (locked w))) (given free))
  (helps end_slot (and nobody_busy (= t w) (locked w) (= (word s) Idle)))
  (helps begin_finishing (and nobody_busy (= t w) (locked w) (not some_idle) (not is_over)))
  (helps return (and nobody_busy (= t w) (locked w) (not some_idle) is_over))
  ; A lease that is dropped has changed hands only so many times.
  (rarely disown take_over))

; This is the gate that the user shuts. Its thread may itself be busy, and stay so.
(progress GateFinishes ((w Thread))
  (while (= (role w) Gate))
  (rank (those ((u Thread)) (not (drained u)))
        (those ((x Slot)) (distinct (word x) Absent))
        (those ((x Slot)) (= (word x) Held))
        in_hand
        (those ((u Thread)) (caller u))
        (= phase Finishing)
        (and (not (others_busy w)) (asleep w))
        (and (not (others_busy w)) (not (locked w))))
  (helps give_back (and (distinct t w) (holds t s)) (given under_lock))
  (helps end_calls (and (distinct t w) (caller t)) (given under_lock))
  (helps end_finishing (and (distinct t w) (finishing t)) (given under_lock))
  (helps notify_all (and (not (others_busy w)) (locked t) (asleep w)))
  (helps lock (and (not (others_busy w)) (= t w) (not (asleep w)) (not (locked w))) (given free))
  (helps return (and (not (others_busy w)) (= t w) (locked w)))
  (rarely disown take_over))

;;; The inductive invariant

(invariant knowledge_is_locked (=> (or owed in_hand) somebody_locked))

(invariant roles (forall ((u Thread))
  (and (=> (or (asleep u) (distinct (role u) Bystander)) (distinct phase Open))
       (=> (= (role u) Gate) exiting))))

(invariant sleepers_have_cause (forall ((u Thread))
  (=> (asleep u) (and (not (locked u)) (or owed (must_wait u (role u)))))))
