; One of a pool's queues: its waiters are served in order, miss no wake-up, and do not starve.
; src/lib.rs describes the language.
;
; The spec follows any one lane. Waiters of the other lanes appear only as rivals for the same handles.
; Each action is atomic, and a critical section is several of them. Warm leases come in between.

;;; State

(sort Waiter 2)                           ; a lease that has to wait
(hidden ahead (Waiter Waiter) Bool false) ; the order of arrival

(enum Place
  Unborn
  Here                                    ; in this queue
  Elsewhere                               ; in another
  Creating
  TimedOut                                ; it left from behind, because its time was up
  Gone)
(enum Rest Awake Napping Asleep)          ; a nap is short, and relies on no wake-up
(observed place (Waiter) Place Unborn)
(observed rest (Waiter) Rest Awake)
(observed head () Waiter any)             ; the first waiter here, if there is any
(observed overdue () Bool false)          ; it has been first for too long
(observed stalled () Bool false)

; A waiter is spent once a create has come to nothing a minute after it arrived. If it then leaves for a
; create, that is its last resort, and it does not come back.
(observed old (Waiter) Bool false)        ; that minute has passed
(hidden spent (Waiter) Bool false)
(hidden may_rejoin (Waiter) Bool false)

; A handle is `Aside` while it is beyond the cap, is kept for a graph, or has a lease that belongs to no thread.
(sort Slot 2)
(enum Word Absent Aside Idle Held)
(observed word (Slot) Word Absent)
(observed fails (Slot) Bool false)        ; its create is under way, and will come to nothing
(observed frozen (Slot) Bool false)
(observed promise (Slot Waiter) Bool false)

; Whose a handle is: this lane's, nobody's, another lane's, or kept for nested leases. If this is the
; queue of nested leases, all handles count as its own.
(enum Owner Ours Free Theirs Nested)
(observed owner (Slot) Owner Ours)

(define born (u) (distinct (place u) Unborn))
(define asleep (u) (= (rest u) Asleep))
(define queued (u) (in (place u) Here Elsewhere))
(define anyone () (= (place head) Here))
(define first (u) (and anyone (= head u)))
(define head_sleeps () (and anyone (asleep head)))
(define no_later (u v) (not (ahead v u)))
(define promised (x) (exists ((u Waiter)) (promise x u)))
(define has_promise (u) (exists ((x Slot)) (promise x u)))
(define due () (and anyone overdue (not (has_promise head))))

(define live (x) (in (word x) Idle Held))
(define suits (whose) (or (in whose Ours Free) (and stalled (= whose Theirs))))
(define serves (x) (and (live x) (suits (owner x))))
; Whoever takes such a handle as an heir, it still serves this queue afterwards.
(define stays (x) (and (live x) (or (= (owner x) Ours) (and stalled (distinct (owner x) Nested)))))
; Nobody can get this handle without the pool's knowledge.
(define watched (x) (and (frozen x) (or (= (word x) Held) (promised x))))
; A spent waiter does not count on a create that comes to nothing.
(define is_hope (x u) (and (stays x) (not (and (fails x) (spent u)))))
(define keeps_watch (whose flag) (or flag (not head_sleeps) (not (suits whose))))

;;; The warm path, and a look at a slot

(action warm_take ((s Slot))
  (require idle (= (word s) Idle))
  (require unfrozen (not (frozen s)))
  (set (word s) Held))

(action warm_give_back ((s Slot))
  (require held (= (word s) Held))
  (require unfrozen (not (frozen s)))
  (set (word s) Idle))

(action freeze ((s Slot))
  (also live (live s))
  (set (frozen s) true))

;;; Waiting

(action join ((t Waiter) (here Bool))
  (require new (not (born t)))
  (set (place t) (ite here Here Elsewhere)) (set head (ite (and here (not anyone)) t head))
  (forall ((u Waiter)) (set (ahead u t) (born u))))

; A waiter whose create came to nothing is again ahead of those that arrived later.
(action rejoin ((t Waiter) (here Bool))
  (require may_rejoin (and (= (place t) Creating) (may_rejoin t)))
  (require has_just_failed (forall ((u Waiter)) (=> (old u) (spent u))))
  (set (may_rejoin t) false)
  (set (place t) (ite here Here Elsewhere))
  (set head (ite (and here (or (not anyone) (no_later t head))) t head))
  (set overdue (and overdue (not (and here (no_later t head))))))

(action sleep ((t Waiter))
  (require queued (queued t))
  (require no_promise (not (has_promise t)))
  (require saw_nothing (=> (first t) (forall ((x Slot)) (=> (serves x) (watched x)))))
  (require has_hope (=> (first t) (exists ((x Slot)) (is_hope x t))))
  (also awake (= (rest t) Awake))
  (set (rest t) Asleep))

; A first waiter that has been overtaken is not woken by the next handle, but soon looks for itself.
(action nap ((t Waiter))
  (also first (first t))
  (require not_overdue (not overdue))
  (set (rest t) Napping))

; A waiter is notified, its timer goes off, or it wakes for no reason.
(action wake ((t Waiter))
  (set (rest t) Awake))

(action become_overdue ()
  (also somebody anyone)
  (set overdue true)
  (forall ((u Waiter)) (set (rest u) (ite (asleep u) Asleep Awake))))

(action age ((t Waiter))
  (require born (born t))
  (forall ((u Waiter)) (set (old u) (or (old u) (= u t) (ahead u t)))))

(define is_next (t after)
  (ite (first t)
    (forall ((u Waiter)) (=> (and (= (place u) Here) (distinct u t))
                             (and (= (place after) Here) (distinct after t) (no_later after u))))
    (= after head)))
(define is_woken (t after) (or (not (first t)) (not (asleep after))))

; A waiter goes to take an idle handle or to create one, or gives up.
(action leave ((t Waiter) (to Place) (after Waiter))
  (require waits_awake (and (queued t) (not (asleep t))))
  (require no_promise (not (has_promise t)))
  (require in_turn (or (distinct (place t) Here) (= head t) (= to TimedOut)))
  (require next_in_line (is_next t after))
  (require wakes_next (is_woken t after))
  (require no_queue (in to Creating TimedOut Gone))
  (theorem InOrder (=> (and (= (place t) Here) (distinct to TimedOut))
                       (forall ((u Waiter)) (=> (= (place u) Here) (no_later t u)))))
  (set (may_rejoin t) (and (= to Creating) (not (spent t))))
  (set (place t) to) (set head after) (set overdue (and overdue (not (first t)))))

; A close, or the drop of the pool, empties every queue.
(action dismiss ()
  (require all_woken (forall ((u Waiter)) (not (asleep u))))
  (set overdue false)
  (forall ((u Waiter)) (set (place u) (ite (queued u) Gone (place u))))
  (forall ((x Slot) (u Waiter)) (set (promise x u) false)))

;;; Handles come back. `flag` is the new frozen bit.

; Anyone may take the handle next, and so overtake the waiters.
(action give_back ((s Slot) (flag Bool))
  (require held (and (= (word s) Held) (not (fails s))))
  (also frozen (frozen s))
  (require none_overdue (not (and due (serves s))))
  (require wakes_first (not (and head_sleeps (serves s))))
  (set (word s) Idle) (set (frozen s) flag) (set stalled (and stalled (distinct (owner s) Ours))))

; The handle is kept for a waiter. If the first waiter here is overdue, only an older one is preferred.
(action hand_off ((s Slot) (to Waiter))
  (require held (and (= (word s) Held) (not (fails s))))
  (require to_a_waiter (queued to))
  (require one_each (not (has_promise to)))
  (also to_the_first (=> (= (place to) Here) (and (= to head) (serves s))))
  (require oldest (=> (and due (serves s)) (no_later to head)))
  (require wakes_heir (not (asleep to)))
  (set (word s) Idle) (set (frozen s) true) (set (promise s to) true)
  (set stalled (and stalled (distinct (owner s) Ours))))

;;; Handles are taken, added and removed. `whose` is the new owner.

(action take ((s Slot) (flag Bool) (whose Owner))
  (require idle (= (word s) Idle))
  (also frozen (frozen s))
  (require unpromised (not (promised s)))
  (require keeps_watch (keeps_watch whose flag))
  (require stays_ordinary (=> (= whose Nested) (= (owner s) Nested)))
  (set (word s) Held) (set (frozen s) flag) (set (owner s) whose))

; An heir takes its handle, and leaves its queue.
(action accept ((t Waiter) (s Slot) (flag Bool) (whose Owner) (after Waiter))
  (require is_heir (promise s t))
  (also awake (not (asleep t)))
  (require keeps_owner (or (= whose (owner s)) (and (= (owner s) Free) (distinct whose Nested))))
  (require keeps_watch (or flag (not (suits whose)) (not (asleep after)) (distinct (place after) Here)))
  (require next_in_line (is_next t after))
  (require wakes_next (is_woken t after))
  (set (word s) Held) (set (frozen s) flag) (set (owner s) whose) (set (promise s t) false)
  (set (place t) Gone) (set head after) (set overdue (and overdue (not (first t)))))

; A create begins, or a handle that was aside comes back.
(action add ((s Slot) (flag Bool) (whose Owner) (in_vain Bool))
  (require new (not (live s)))
  (require keeps_watch (or flag (and (not in_vain) (keeps_watch whose flag))))
  (set (word s) Held) (set (frozen s) flag) (set (owner s) whose) (set (fails s) in_vain))

(action trim ((s Slot))
  (require unwanted (and (= (word s) Idle) (not (promised s)) (not (and anyone (serves s)))))
  (set (word s) Absent) (set (frozen s) false) (set (owner s) Ours))

; A create fails, or is called off to save memory.
(action end_empty ((s Slot))
  (require empty (fails s))
  (require wakes_first (not head_sleeps))
  (forall ((u Waiter)) (set (spent u) (old u)))
  (set (word s) Absent) (set (frozen s) false) (set (owner s) Ours) (set (fails s) false))

; This also stands for a handle that ends as it is given back, because its thread or its pool is gone.
(action put_aside ((s Slot))
  (require unpromised (and (not (fails s)) (not (promised s))))
  (require wakes_first (not head_sleeps))
  (also live (live s))
  (set (word s) Aside) (set (frozen s) false) (set (owner s) Ours))

;;; Which handles serve this queue

(action stall ()
  (require wakes_first (not head_sleeps))
  (set stalled true))

(action forget_stall ()
  (require nobody (not anyone))
  (set stalled false))

; The streams of a lane have ended, and nobody waits in it.
(action free_handle ((s Slot))
  (also ordinary (and (live s) (distinct (owner s) Nested)))
  (require unused (or (= (owner s) Theirs) (not anyone)))
  (require wakes_first (not head_sleeps))
  (set (owner s) Free))

; No handle is left for leases that are not nested.
(action free_nested_handles ()
  (require none_left (forall ((x Slot)) (=> (live x) (= (owner x) Nested))))
  (forall ((x Slot)) (set (owner x) (ite (live x) Free (owner x)))))

;;; What is proved, besides InOrder above

; Whoever sleeps is in a queue, and has been promised nothing. While the first waiter sleeps, some handle
; can serve it, and each one that can is kept for another waiter, or has a holder who must come to the lock.
(theorem NoLostWakeUp (forall ((u Waiter))
  (and (=> (asleep u) (and (queued u) (not (has_promise u))))
       (=> head_sleeps (and (exists ((x Slot)) (serves x))
                            (forall ((x Slot)) (=> (serves x) (watched x))))))))

; A promised handle is idle and frozen, and its heir is still waiting.
(theorem PromiseIsKept (forall ((x Slot) (u Waiter))
  (=> (promise x u) (and (= (word x) Idle) (frozen x) (queued u)))))

; The proof for waiter `u` begins once it is old. From then on, each create that comes to nothing uses up a try.
(define presses (u) (and (old u) due))
(define caught (x u) (and (is_hope x u) (frozen x) (= (word x) Held)))
(define spoken_for (x) (and (stays x) (promised x)))
(define any_on_its_way (u) (exists ((x Slot)) (or (caught x u) (spoken_for x))))
(define is_before (v u) (and (old u) (queued v) (no_later v u)))

; Each waiter leaves the queue, however many leases overtake it or arrive after it, in whichever lane, and
; however many creates fail.
(progress WaiterFinishes ((w Waiter))
  (while (= (place w) Here))
  (rank (not (old w))
        (not (spent w))
        (those ((u Waiter)) (and (spent w) (ahead u w) (= (place u) Creating) (may_rejoin u)))
        (those ((u Waiter)) (is_before u w))
        (those ((u Waiter)) (and (is_before u w) (not (has_promise u))))
        (and (old w) (not overdue))
        (and (presses w) (not stalled))
        (and (presses w) stalled (not (exists ((x Slot)) (and (stays x) (not (fails x))))))
        (those ((x Slot)) (and (presses w) (spoken_for x)))
        (and (presses w) (not (exists ((x Slot)) (caught x w)))))
  ; Time passes.
  (helps age (and (= t w) (not (old w))))
  (helps become_overdue (and (old w) (not overdue)))
  ; A waiter that is awake gets the lock and goes on. An heir then takes its handle. Another either
  ; leaves, or sleeps once it has frozen every handle that serves it.
  (helps accept (and (old w) (promise s t) (or (= t head) (and due (stays s))))
    (given keeps_owner keeps_watch next_in_line wakes_next))
  (helps sleep (and (= t head) (= (rest t) Awake) (presses w) (not (any_on_its_way w)))
    (given saw_nothing has_hope))
  ; Leases are dropped. The holder of such a slot cannot use `give_back` or `warm_give_back`.
  (helps hand_off (and (presses w) (caught s w) (not (fails s)))
    (given to_a_waiter one_each to_the_first oldest wakes_heir))
  ; Creates return.
  (helps end_empty (and (presses w) (caught s w) (fails s)) (given wakes_first))
  ; The user does not go on lowering the cap, capturing graphs or taking owned leases for ever.
  (rarely put_aside))

;;; The inductive invariant

(invariant arrivals_are_ordered (forall ((u Waiter) (v Waiter) (w Waiter))
  (and (=> (ahead u v) (and (born u) (born v) (not (ahead v u))))
       (=> (and (born u) (born v)) (or (= u v) (ahead u v) (ahead v u)))
       (=> (and (ahead u v) (ahead v w)) (ahead u w)))))

(invariant head_is_first (forall ((u Waiter)) (=> (= (place u) Here) (and anyone (no_later head u)))))

(invariant rests_have_cause (forall ((u Waiter))
  (and (=> (asleep u) (queued u)) (=> overdue (distinct (rest u) Napping)))))

(invariant promises_are_kept (forall ((x Slot) (y Slot) (u Waiter) (v Waiter))
  (=> (promise x u)
      (and (= (word x) Idle) (frozen x) (queued u) (not (asleep u))
           (=> (promise y u) (= x y)) (=> (promise x v) (= u v))))))

(invariant sleeper_is_watched
  (=> head_sleeps (and (exists ((x Slot)) (is_hope x head)) (forall ((x Slot)) (=> (serves x) (watched x))))))

(invariant the_older_are_spent_first (forall ((u Waiter) (v Waiter))
  (and (=> (spent u) (old u)) (=> (old u) (born u))
       (=> (and (ahead u v) (old v)) (old u)) (=> (and (ahead u v) (spent v)) (spent u)))))

(invariant empty_slots_are_held (forall ((x Slot)) (=> (fails x) (and (= (word x) Held) (frozen x)))))
