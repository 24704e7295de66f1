; All waits in a process, across pools, contexts and the table: they form no cycle.
; src/lib.rs describes the language.
;
; The other specs show that a wait ends if the busy threads go on. This one shows that the core does not
; stop them. A thread is busy in a context while it holds a slot there, makes calls that no slot shows, or
; finishes the close. It is busy in the table while it is admitted.

(sort Thread 2)
(sort Place 2)                          ; a context, or the table
(sort Queue 1)
(constant for_nested (Queue) Bool)      ; its first waiter gets a handle or an error in a limited time

(enum Wait
  Awake
  Limited                               ; with a time limit
  ForBusyThreads                        ; a closer or a shutdown, with no limit
  ForItsTurn                            ; a lease behind the first of its queue, with no limit
  ForTheGate)                           ; a thread that the gate has refused, with no limit
(observed wait (Thread) Wait Awake)
(observed busy (Thread Place) Bool false)
(observed exiting (Thread) Bool false)  ; it is at the gate, because it is exiting the process
(observed queued (Thread) Bool false)
(observed queue (Thread) Queue any)
(observed head (Queue) Thread any)      ; the first waiter, if there is any

(define waits_in (u q) (and (queued u) (= (queue u) q)))
(define is_first (u) (and (queued u) (= (head (queue u)) u)))
(define is_busy (u) (exists ((x Place)) (busy u x)))
(define goes_on (u) (in (wait u) Awake Limited))
(define another_exits (me) (exists ((g Thread)) (and (exiting g) (distinct g me))))

(action become_busy ((t Thread) (p Place))
  (require awake (= (wait t) Awake))
  (require not_queued (not (queued t)))
  (set (busy t p) true))

(action stop_being_busy ((t Thread) (p Place))
  (set (busy t p) false))

(action wait_for_a_time ((t Thread))
  (set (wait t) Limited))

(action wait_for_busy_threads ((t Thread))
  (require not_busy (not (is_busy t)))
  (require not_queued (not (queued t)))
  (require not_exiting (not (exiting t)))
  (set (wait t) ForBusyThreads))

(action join ((t Thread) (q Queue) (at_front Bool))
  (require free (and (= (wait t) Awake) (not (queued t))))
  (require own_queue (=> (is_busy t) (for_nested q)))
  (require has_first (or at_front (waits_in (head q) q)))
  (set (queued t) true) (set (queue t) q) (set (head q) (ite at_front t (head q))))

(action wait_for_its_turn ((t Thread))
  (require behind (and (queued t) (not (is_first t))))
  (require not_exiting (not (exiting t)))
  (set (wait t) ForItsTurn))

(action leave ((t Thread) (q Queue) (after Thread))
  (require waits_awake (and (= (wait t) Awake) (waits_in t q)))
  (require wakes_next (ite (is_first t)
    (forall ((u Thread)) (=> (and (waits_in u q) (distinct u t))
                             (and (waits_in after q) (distinct after t) (goes_on after))))
    (= after (head q))))
  (set (queued t) false) (set (head q) after))

(action wait_for_the_gate ((t Thread))
  (require not_queued (not (queued t)))
  (require has_cause (another_exits t))
  (require not_exiting (not (exiting t)))
  (set (wait t) ForTheGate))

(action wake ((t Thread))
  (set (wait t) Awake))

(action begin_exit ((t Thread))
  (require awake (= (wait t) Awake))
  (set (exiting t) true))

(action end_exit ((t Thread) (wakes Bool))
  (require tells_sleepers (or wakes (another_exits t)))
  (set (exiting t) false)
  (forall ((u Thread)) (set (wait u) (ite (and wakes (= (wait u) ForTheGate)) Awake (wait u)))))

; An exiting thread and a first waiter can go on. So can each other thread that is waited for, unless it
; waits for one of those.
(theorem NoDeadlock (forall ((u Thread))
  (and (=> (or (exiting u) (is_first u)) (goes_on u))
       (=> (is_busy u) (distinct (wait u) ForBusyThreads))
       (=> (= (wait u) ForTheGate) (exists ((g Thread)) (exiting g)))
       (=> (= (wait u) ForItsTurn) (and (queued u) (waits_in (head (queue u)) (queue u)))))))

; A busy thread is never behind a lease that would wait for it for ever.
(theorem BusyThreadsQueueApart (forall ((u Thread))
  (=> (and (is_busy u) (queued u)) (for_nested (queue u)))))

(invariant waits_are_ranked (forall ((u Thread) (x Place))
  (and (=> (exiting u) (goes_on u))
       (=> (= (wait u) ForTheGate) (another_exits u))
       (=> (busy u x) (distinct (wait u) ForBusyThreads)))))

(invariant queues_have_a_first (forall ((u Thread) (x Place))
  (and (=> (= (wait u) ForItsTurn) (queued u))
       (=> (queued u) (and (waits_in (head (queue u)) (queue u))
                           (in (wait u) Awake Limited ForItsTurn)
                           (=> (is_first u) (goes_on u))
                           (=> (busy u x) (for_nested (queue u))))))))
