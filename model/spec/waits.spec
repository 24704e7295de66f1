; All waits in a process, across pools, contexts and the table: they form no cycle.
; src/lib.rs describes the language.
;
; The other specs show that a wait ends if the busy threads go on. This one shows that the core does not
; stop them. A thread is busy in a context while it holds a slot there, makes calls that no slot shows, or
; finishes the close. It is busy in the table while it is admitted.

(sort Thread 2)
(sort Place 2)                          ; a context, or the table

(enum Wait
  Awake
  Limited                               ; with a time limit
  ForBusyThreads                        ; a waiter, a closer or a shutdown, with no limit
  ForTheGate)                           ; a thread that the gate has refused, with no limit
(observed wait (Thread) Wait Awake)
(observed busy (Thread Place) Bool false)
(observed exiting (Thread) Bool false)  ; it is at the gate, because it is exiting the process

(define goes_on (u) (in (wait u) Awake Limited))
(define another_exits (me) (exists ((g Thread)) (and (exiting g) (distinct g me))))

(action become_busy ((t Thread) (p Place))
  (require awake (= (wait t) Awake))
  (set (busy t p) true))

(action stop_being_busy ((t Thread) (p Place))
  (set (busy t p) false))

(action wait_for_a_time ((t Thread))
  (set (wait t) Limited))

(action wait_for_busy_threads ((t Thread))
  (require not_busy (forall ((x Place)) (not (busy t x))))
  (require not_exiting (not (exiting t)))
  (set (wait t) ForBusyThreads))

(action wait_for_the_gate ((t Thread))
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

; Each thread that is waited for can go on, or else waits for an exiting thread that can.
(theorem NoDeadlock (forall ((u Thread) (x Place))
  (=> (or (busy u x) (= (wait u) ForTheGate))
      (or (goes_on u)
          (and (= (wait u) ForTheGate) (exists ((g Thread)) (and (exiting g) (goes_on g))))))))

(invariant waits_are_ranked (forall ((u Thread) (x Place))
  (and (=> (exiting u) (goes_on u))
       (=> (= (wait u) ForTheGate) (another_exits u))
       (=> (busy u x) (distinct (wait u) ForBusyThreads)))))
