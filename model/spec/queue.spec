; The queue of one pool: waiters are served in order, miss no wake-up, and do not starve.
; src/lib.rs describes the language. A call that is nested in another counts as another thread.

;;; State

(sort Thread 2)
(sort Slot 2)
(constant capped () Bool)

(enum Word Absent Idle Held)
(observed word (Slot) Word Absent)
(observed frozen (Slot) Bool false)
(observed room () Bool true)              ; the pool has no cap, or is below it
(observed open () Bool true)

(observed queued (Thread) Bool false)
(observed head () Thread any)             ; the first waiter, if there is any
(hidden ahead (Thread Thread) Bool false) ; the order in which they joined
(observed asleep (Thread) Bool false)

; For a limited time, the first waiter may leave an idle handle or a free place unused. It hopes for its
; own stream's handle, or waits for a stall or for a create in progress. That time is its patience, which
; runs from its first sleep as the first waiter. An alarm is a wake-up no later than the end of it.
(enum Patience Fresh Running Spent)
(observed patience () Patience Fresh)
(observed alarm () Bool false)

; The lock, and what its holder knows.
(enum Asker Patient Urgent WarmUp)        ; an urgent lease is nested, out of time, or has had a failure
(enum Look Unseen SawIdle SawHeld)
(enum Turn NoTurn Came Kept)              ; it has just left the front, or its create came to nothing
(observed locked (Thread) Bool false)
(observed asker () Asker Patient)
(hidden look (Slot) Look Unseen)
(hidden turn () Turn NoTurn)
(hidden owed () Bool false)               ; it must wake the first waiter before it unlocks
(hidden just_joined () Bool false)

(define live (x) (distinct (word x) Absent))
(define anyone () (queued head))
(define first (u) (and (queued u) (= head u)))
(define somebody_locked () (exists ((u Thread)) (locked u)))
(define available () (or room (exists ((x Slot)) (= (word x) Idle))))
(define saw_nothing () (and (not room) (forall ((x Slot)) (=> (live x) (= (look x) SawHeld)))))
(define all_frozen () (or anyone (forall ((x Slot)) (=> (live x) (distinct (look x) Unseen)))))
(define paid (u) (or (not owed) (not anyone) (first u)))
(define in_turn () (or (distinct turn NoTurn) (not anyone)))
(define passes_nobody (v)
  (or (= turn Kept) (forall ((u Thread)) (=> (queued u) (and (= turn Came) (ahead v u))))))

;;; The warm path, and the lock

(action warm_take ((t Thread) (s Slot))
  (require idle (= (word s) Idle))
  (require unfrozen (not (frozen s)))
  (theorem InOrder (not anyone))
  (set (word s) Held))

(action warm_give_back ((t Thread) (s Slot))
  (require held (= (word s) Held))
  (require unfrozen (not (frozen s)))
  (set (word s) Idle))

(action lock ((t Thread) (kind Asker))
  (require free (not somebody_locked))
  (require awake (not (asleep t)))
  (set (locked t) true) (set asker kind))

(action freeze ((t Thread) (s Slot))
  (also under_lock (locked t))
  (also live (live s))
  (set (frozen s) true)
  (set (look s) (ite (= (word s) Idle) SawIdle (ite (= (word s) Held) SawHeld Unseen))))

; A waiter unlocks without sleeping only once, to report its wait to a tracer.
(action unlock ((t Thread))
  (require under_lock (locked t))
  (require paid (paid t))
  (require not_waiting (or (not (queued t)) just_joined))
  (also turn_used (or (= turn NoTurn) (distinct asker Patient) (not open)))
  (set (locked t) false) (set asker Patient) (set turn NoTurn) (set owed false) (set just_joined false)
  (forall ((x Slot)) (set (look x) Unseen)))

;;; Waiting

(action join ((t Thread))
  (require under_lock (locked t))
  (require once (not (queued t)))
  (require all_frozen all_frozen)
  (require no_turn (= turn NoTurn))
  (also open open)
  (set (queued t) true) (set head (ite anyone head t)) (set just_joined true)
  (forall ((u Thread) (v Thread))
    (set (ahead u v) (ite (= v t) (queued u) (and (distinct u t) (ahead u v))))))

; A lease whose create came to nothing goes back to the front.
(action rejoin ((t Thread))
  (require had_turn (and (locked t) (= turn Kept)))
  (require all_frozen all_frozen)
  (also once (not (queued t)))
  (set (queued t) true) (set head t) (set just_joined true) (set turn NoTurn)
  (forall ((u Thread) (v Thread))
    (set (ahead u v) (and (distinct v t) (ite (= u t) (queued v) (ahead u v))))))

(action sleep ((t Thread) (timed Bool))
  (also under_lock (locked t))
  (require queued (queued t))
  (require paid (paid t))
  (require has_cause (or (not (first t)) saw_nothing (and timed (distinct patience Spent))))
  (set (asleep t) true) (set alarm (ite (first t) timed alarm))
  (set patience (ite (and (first t) (= patience Fresh)) Running patience))
  (set (locked t) false) (set asker Patient) (set turn NoTurn) (set owed false) (set just_joined false)
  (forall ((x Slot)) (set (look x) Unseen)))

(action notify ((t Thread) (u Thread))
  (also under_lock (locked t))
  (set (asleep u) false) (set owed (and owed (not (first u)))))

; A time limit passes, or the condition variable wakes its thread for no reason.
(action wake ((t Thread))
  (set (asleep t) false))

(action time_passes ()
  (require running (= patience Running))
  (set patience Spent))

; A waiter has found a handle or a place, which it takes next, or else it is out of time.
(action leave ((t Thread) (heir Thread))
  (require under_lock (locked t))
  (also queued (queued t))
  (also has_cause (or (= asker Urgent) (and (first t) available)))
  (require next_in_line (ite (first t)
    (forall ((u Thread)) (=> (and (queued u) (distinct u t))
                             (and (queued heir) (distinct heir t) (or (= u heir) (ahead heir u)))))
    (= heir head)))
  (set (queued t) false) (set head heir) (set owed (or owed (first t)))
  (set turn (ite (first t) Came turn)) (set patience (ite (first t) Fresh patience)))

; A close empties the queue.
(action dismiss ((t Thread))
  (require all_woken (forall ((u Thread)) (not (asleep u))))
  (also under_lock (locked t))
  (set open false) (set patience Fresh) (forall ((u Thread)) (set (queued u) false)))

;;; Taking a slot or adding one. `flag` is the new frozen bit, and `left` says whether room is left.

(action take_in_turn ((t Thread) (s Slot) (flag Bool))
  (also saw_idle (= (look s) SawIdle))
  (require under_lock (locked t))
  (require in_turn in_turn)
  (require stays_frozen (or flag (not anyone)))
  (theorem InOrder (passes_nobody t))
  (set (word s) Held) (set (frozen s) flag) (set (look s) Unseen) (set turn NoTurn))

; With no cap, an urgent lease takes any idle handle, and another newcomer takes one of two.
(action take_out_of_turn ((t Thread) (s Slot))
  (also saw_idle (= (look s) SawIdle))
  (also under_lock (locked t))
  (require no_cap (not capped))
  (require urgent_or_spare
    (or (= asker Urgent) (exists ((x Slot)) (and (distinct x s) (= (look x) SawIdle)))))
  (theorem InOrder (and (not capped)
    (or (= asker Urgent) (exists ((x Slot)) (and (distinct x s) (= (word x) Idle))))))
  (set (word s) Held) (set (frozen s) true) (set (look s) Unseen))

(action add_in_turn ((t Thread) (s Slot) (flag Bool) (left Bool))
  (require under_lock (locked t))
  (require in_turn in_turn)
  (require stays_frozen (or flag (not anyone)))
  (require only_a_cap_fills (or left capped))
  (also new (and room (not (live s))))
  (theorem InOrder (passes_nobody t))
  (set (word s) Held) (set (frozen s) flag) (set room left) (set (look s) Unseen) (set turn NoTurn))

; An urgent lease with no cap, or a warm-up, creates a handle and leaves room for the first waiter.
(action add_out_of_turn ((t Thread) (s Slot))
  (require may_pass (or (= asker WarmUp) (and (= asker Urgent) (not capped))))
  (also under_lock (locked t))
  (also new (and room (not (live s))))
  (theorem InOrder (and (distinct asker Patient) (=> capped (= asker WarmUp))))
  (set (word s) Held) (set (frozen s) true) (set (look s) Unseen)
  (set patience (ite (= patience Spent) Running patience)))

;;; What a waiter waits for

(action give_back ((t Thread) (s Slot) (flag Bool))
  (require under_lock (locked t))
  (require stays_frozen (or flag (not anyone)))
  (also held (= (word s) Held))
  (set (word s) Idle) (set (frozen s) flag) (set (look s) Unseen) (set owed true))

(action trim ((t Thread) (s Slot))
  (require saw_idle (and (locked t) (= (look s) SawIdle)))
  (set (word s) Absent) (set (look s) Unseen) (set room true) (set owed true))

; A create fails, or is called off to save memory.
(action end_empty ((t Thread) (s Slot))
  (require under_lock (locked t))
  (also held (= (word s) Held))
  (set (word s) Absent) (set (look s) Unseen) (set room true) (set owed true)
  (set turn Kept) (set patience Fresh))

;;; What is proved, besides InOrder above

; Whoever sleeps is in the queue. Once the lock is free, a first waiter that sleeps has an alarm, or else
; the pool is full and each of its slots is held and frozen, so that its holder must come to the lock.
(theorem NoLostWakeUp (forall ((u Thread) (x Slot))
  (and (=> (asleep u) (queued u))
       (=> (and (first u) (asleep u) (not somebody_locked) (not alarm))
           (and capped (not available) (=> (live x) (frozen x)))))))

; It is the first waiter's move.
(define due () (or (= patience Fresh) (and (= patience Spent) available)))

; Each waiter leaves the queue. Only under a cap does that depend on any lease being dropped.
(progress WaiterFinishes ((w Thread))
  (while (queued w))
  (rank (those ((u Thread)) (and (queued u) (ahead u w)))
        (= patience Fresh)
        (distinct patience Spent)
        (and (= patience Spent) (not available))
        (and just_joined (locked head))
        (and due (asleep head))
        (and due (not (locked head))))
  ; Time passes, and alarms go off.
  (helps time_passes (= patience Running))
  (helps wake (and (first t) (asleep t) alarm due (= patience Spent)))
  ; The mutex is fair, and a thread that has it goes on. A finite queue has a next waiter.
  (helps lock (and (first t) due (not (asleep t)) (not (locked t))) (given free))
  (helps notify (and (locked t) owed (first u) (asleep u) due))
  (helps sleep (and (first t) (locked t) (= patience Fresh) timed))
  (helps leave (and (first t) (locked t) (= patience Spent) available) (given next_in_line))
  ; Leases are dropped, and creates return.
  (helps give_back (and capped (= patience Spent) (not available) (= (word s) Held) flag)
    (given under_lock))
  ; Creates do not come to nothing for ever, and are not made out of turn for ever.
  (rarely end_empty rejoin add_out_of_turn))

;;; The inductive invariant

(invariant one_lock (forall ((u Thread) (v Thread))
  (and (=> (and (locked u) (locked v)) (= u v)) (=> (asleep u) (and (queued u) (not (locked u)))))))

(invariant knowledge_is_locked (=> (or owed just_joined (distinct turn NoTurn)) somebody_locked))

(invariant looks_stay_true (forall ((x Slot))
  (=> (distinct (look x) Unseen)
      (and (frozen x) (= (word x) (ite (= (look x) SawIdle) Idle Held))))))

(invariant queue_is_ordered (forall ((u Thread) (v Thread) (w Thread))
  (and (not (and (ahead u v) (ahead v u)))
       (=> (queued u) (and anyone (or (= u head) (ahead head u))))
       (=> (and (queued u) (queued v) (queued w) (ahead u v) (ahead v w)) (ahead u w))
       (=> (and (queued u) (queued v)) (or (= u v) (ahead u v) (ahead v u))))))

(invariant turn_is_fair (forall ((u Thread) (v Thread))
  (and (=> (and (= turn Came) (locked u)) (and (not (queued u)) (=> (queued v) (ahead u v))))
       (=> (or (distinct turn NoTurn) (not anyone)) (= patience Fresh)))))

(invariant queue_freezes (forall ((x Slot)) (=> (and anyone (live x)) (frozen x))))

(invariant full_has_slots (or room (and capped (exists ((x Slot)) (live x)))))

(invariant head_is_woken
  (=> (and (asleep head) (not owed)) (and (distinct patience Fresh) (or alarm (not available)))))
