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

(sort Slot 2)
(enum Word Absent Idle Held)
(observed word (Slot) Word Absent)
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

(define live (x) (distinct (word x) Absent))
(define suits (whose) (or (in whose Ours Free) (and stalled (= whose Theirs))))
(define serves (x) (and (live x) (suits (owner x))))
; Whoever takes such a handle as an heir, it still serves this queue afterwards.
(define stays (x) (and (live x) (or (= (owner x) Ours) (and stalled (distinct (owner x) Nested)))))
; Nobody can get this handle without the pool's knowledge.
(define watched (x) (and (frozen x) (or (= (word x) Held) (promised x))))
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
  (require was_creating (= (place t) Creating))
  (set (place t) (ite here Here Elsewhere))
  (set head (ite (and here (or (not anyone) (no_later t head))) t head))
  (set overdue (and overdue (not (and here (no_later t head))))))

(action sleep ((t Waiter))
  (require queued (queued t))
  (require no_promise (not (has_promise t)))
  (require saw_nothing (=> (first t) (forall ((x Slot)) (=> (serves x) (watched x)))))
  (require has_hope (=> (first t) (exists ((x Slot)) (stays x))))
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
  (set (place t) to) (set head after) (set overdue (and overdue (not (first t)))))

; A close empties every queue.
(action dismiss ()
  (require all_woken (forall ((u Waiter)) (not (asleep u))))
  (set overdue false)
  (forall ((u Waiter)) (set (place u) (ite (queued u) Gone (place u))))
  (forall ((x Slot) (u Waiter)) (set (promise x u) false)))

;;; Handles come back. `flag` is the new frozen bit.

; Anyone may take the handle next, and so overtake the waiters.
(action give_back ((s Slot) (flag Bool))
  (require held (= (word s) Held))
  (also frozen (frozen s))
  (require none_overdue (not (and due (serves s))))
  (require wakes_first (not (and head_sleeps (serves s))))
  (set (word s) Idle) (set (frozen s) flag) (set stalled (and stalled (distinct (owner s) Ours))))

; The handle is kept for a waiter. If the first waiter here is overdue, only an older one is preferred.
(action hand_off ((s Slot) (to Waiter))
  (require held (= (word s) Held))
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

(action add ((s Slot) (whose Owner))
  (require new (not (live s)))
  (set (word s) Held) (set (frozen s) true) (set (owner s) whose))

(action trim ((s Slot))
  (require unwanted (and (= (word s) Idle) (not (promised s)) (not (and anyone (serves s)))))
  (set (word s) Absent) (set (frozen s) false) (set (owner s) Ours))

; A create fails, or is called off to save memory. Its lease may pass through the front of the queue on
; its way to another create, and the first waiter then begins its turn again.
(action end_empty ((s Slot))
  (require held (= (word s) Held))
  (require wakes_first (not head_sleeps))
  (set overdue false)
  (set (word s) Absent) (set (frozen s) false) (set (owner s) Ours))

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

; No handle is left for leases that are not nested. While anyone waits here, that takes a failed create.
(action free_nested_handle ((s Slot))
  (also nested (= (owner s) Nested))
  (also none_left (forall ((x Slot)) (=> (live x) (in (owner x) Free Nested))))
  (require wakes_first (not head_sleeps))
  (set (owner s) Free))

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

(define caught (x) (and (stays x) (frozen x) (= (word x) Held)))
(define spoken_for (x) (and (stays x) (promised x)))
(define any_on_its_way () (exists ((x Slot)) (or (caught x) (spoken_for x))))

; Each waiter leaves the queue, however many leases overtake it or arrive after it, in whichever lane.
(progress WaiterFinishes ((w Waiter))
  (while (= (place w) Here))
  (rank (those ((u Waiter)) (and (queued u) (no_later u w)))
        (those ((u Waiter)) (and (queued u) (no_later u w) (not (has_promise u))))
        (not overdue)
        (and due (not stalled))
        (those ((x Slot)) (and due (spoken_for x)))
        (and due (not (exists ((x Slot)) (caught x)))))
  ; Time passes.
  (helps become_overdue (not overdue))
  ; A waiter that is awake gets the lock and goes on. An heir then takes its handle. Another either
  ; leaves, or sleeps once it has frozen every handle that serves it.
  (helps accept (and (promise s t) (or (= t head) (and due (stays s))))
    (given keeps_owner keeps_watch next_in_line wakes_next))
  (helps sleep (and (= t head) (= (rest t) Awake) due (not any_on_its_way))
    (given saw_nothing has_hope))
  ; Leases are dropped. The holder of such a slot cannot use `give_back` or `warm_give_back`.
  (helps hand_off (and due (caught s)) (given to_a_waiter one_each to_the_first oldest wakes_heir))
  ; Creates do not come to nothing for ever.
  (rarely end_empty rejoin free_nested_handle))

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
  (=> head_sleeps (and (exists ((x Slot)) (stays x)) (forall ((x Slot)) (=> (serves x) (watched x))))))
