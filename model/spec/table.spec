; The exit gate across all contexts of a table, and across admissions, which may nest.
; src/lib.rs describes the language. Each critical section of the table's lock is one action.
;
; An admission is a call of `Table::admit`. Work is what a `Pending` value stands for. A thread uses a
; context while it is in a create, a destroy, a callback or the release, or while it has a lease there.

;;; State

(sort Thread 2)
(sort Context 1)
(sort Depth 1)                                ; which of a thread's nested admissions
(sort Work 1)

; What the table's lock guards.
(observed shut () Bool false)
(observed listed (Context) Bool false)
(observed admitted (Thread Depth) Bool false)
(observed counted (Work) Bool false)
(observed ending (Thread) Bool false)         ; it is ending, and has yet to finish waiting for its stream
(observed excused (Thread) Bool false)        ; it is exiting the process, or the gate has put it to sleep
(observed asleep (Thread) Bool false)         ; the gate or a shutdown, waiting for admissions and work

; What the vendor sees.
(observed using (Thread Context) Bool false)
(observed calling (Thread Depth) Bool false)
(observed working (Work) Bool false)
(observed draining (Thread) Bool false)

; Each thread's call of the gate.
(enum Step Away Waiting Passed)
(observed step (Thread) Step Away)
(observed by_itself (Thread) Bool false)
(observed napping (Thread) Bool false)        ; that gate looks again after a time, and relies on no wake-up
(observed gated (Context) Bool false)         ; its fate is Exit
(observed quiet (Thread Context) Bool false)  ; this gate has seen that no other thread uses it
(hidden copied (Thread Context) Bool false)   ; it was listed when this gate shut the table

(define spares (g u) (or (= u g) (and (by_itself g) (excused u))))
(define to_do (g x) (and (copied g x) (not (quiet g x))))
; The user's gate lets threads end, since the process may go on to join them.
(define awaits_end (g u) (and (by_itself g) (ending u) (not (spares g u))))
(define held_up (g)
  (or (exists ((u Thread) (e Depth)) (and (admitted u e) (not (spares g u))))
      (exists ((u Thread)) (awaits_end g u))
      (exists ((j Work)) (counted j))))

;;; Admissions and work. `wakes` says whether the step notifies the sleepers.

(action admit ((t Thread) (d Depth))
  (require open (not shut))
  (set (admitted t d) true))

(action begin_calls ((t Thread) (d Depth))
  (require admitted (admitted t d))
  (set (calling t d) true))

(action end_calls ((t Thread) (d Depth))
  (set (calling t d) false))

(action leave ((t Thread) (d Depth) (wakes Bool))
  (require returned (not (calling t d)))
  (require tells_gate (or wakes (not shut)))
  (set (admitted t d) false) (forall ((u Thread)) (set (asleep u) (and (asleep u) (not wakes)))))

; The guard is the contract of `Table::pending`.
(action count_work ((t Thread) (k Work))
  (require inside_admission (exists ((e Depth)) (admitted t e)))
  (theorem Gate (forall ((g Thread)) (=> (= (step g) Passed) (spares g t))))
  (set (counted k) true))

(action begin_work ((k Work))
  (require counted (counted k))
  (set (working k) true))

(action end_work ((k Work))
  (set (working k) false))

(action uncount_work ((k Work) (wakes Bool))
  (require ended (not (working k)))
  (require tells_gate (or wakes (not shut)))
  (set (counted k) false) (forall ((u Thread)) (set (asleep u) (and (asleep u) (not wakes)))))

;;; The end of a thread that has leased on its per-thread stream

(action begin_ending ((t Thread))
  (require no_exit (forall ((g Thread)) (not (by_itself g))))
  (set (ending t) true))

(action begin_drain ((t Thread))
  (require listed (ending t))
  (set (draining t) true))

(action end_drain ((t Thread))
  (set (draining t) false))

(action end_ending ((t Thread))
  (require returned (not (draining t)))
  (set (ending t) false))

;;; Contexts. The guards of `begin_use` and `unlist`, and `alone` below, stand for protocol.spec's theorem Gate,
;;; and for activity.spec's NoCallIsMissed.

(action open ((c Context))
  (require open (not shut))
  (set (listed c) true))

(action begin_use ((t Thread) (c Context))
  (require listed (listed c))
  (require not_refused (forall ((g Thread)) (=> (and (gated c) (quiet g c)) (spares g t))))
  (set (using t c) true))

(action end_use ((t Thread) (c Context))
  (set (using t c) false))

(action unlist ((c Context))
  (require unused (forall ((u Thread)) (not (using u c))))
  (set (listed c) false))

;;; The gate

(action begin_gate ((t Thread) (unasked Bool))
  (require once (and (= (step t) Away) (not (asleep t))))
  (set (by_itself t) unasked)
  (set (step t) Waiting) (set shut true) (forall ((x Context)) (set (copied t x) (listed x))))

(action begin_shutdown ()
  (set shut true))

(action excuse ((t Thread))
  (set (excused t) true))

(action shut_context ((t Thread) (c Context))
  (also copied (copied t c))
  (set (gated c) true))

(action see_quiet ((t Thread) (c Context))
  (require gated (gated c))
  (require alone (forall ((u Thread)) (=> (using u c) (spares t u))))
  (also copied (copied t c))
  (set (quiet t c) true))

(action sleep ((t Thread))
  (require shut shut)
  (require has_cause (held_up t))
  (require asked_for (not (by_itself t)))
  (set (asleep t) true))

(action nap ((t Thread))
  (also has_cause (and (by_itself t) (held_up t)))
  (set (napping t) true))

; A time limit passes, or the condition variable wakes its thread for no reason.
(action wake ((t Thread))
  (set (asleep t) false) (set (napping t) false))

(action pass ((t Thread))
  (require waiting (= (step t) Waiting))
  (require all_quiet (forall ((x Context)) (not (to_do t x))))
  (require none_admitted (forall ((u Thread) (e Depth)) (=> (admitted u e) (spares t u))))
  (require none_ending (forall ((u Thread)) (not (awaits_end t u))))
  (require no_work (forall ((j Work)) (not (counted j))))
  (also awake (not (asleep t)))
  (theorem Gate (forall ((j Work)) (not (working j))))
  (set (step t) Passed))

;;; What is proved, besides the two parts of Gate above

; Once a gate has passed, no other thread uses any context or is inside any admission, unless it is excused.
; If the gate has shut by itself, none waits for its stream either.
(theorem Gate (forall ((g Thread) (u Thread) (x Context) (e Depth))
  (=> (and (= (step g) Passed) (or (using u x) (calling u e) (and (by_itself g) (draining u))))
      (spares g u))))

(theorem NoLostWakeUp (forall ((u Thread)) (=> (asleep u) (held_up u))))

(progress GateFinishes ((w Thread))
  (while (= (step w) Waiting))
  (rank (those ((x Context)) (and (copied w x) (not (gated x))))
        (those ((x Context)) (to_do w x))
        (those ((u Thread) (e Depth)) (and (admitted u e) (not (spares w u))))
        (those ((u Thread)) (awaits_end w u))
        (those ((j Work)) (counted j)))
  ; The gate's thread goes on. Its wait in each context ends, by GateFinishes in closing.spec or, if it has
  ; shut by itself, in activity.spec.
  (helps shut_context (and (= t w) (copied w c) (not (gated c))))
  (helps see_quiet (and (= t w) (to_do w c) (gated c)) (given alone))
  (helps pass (and (= t w) (not (held_up w)) (forall ((x Context)) (not (to_do w x)))))
  ; Calls return, and work ends. A thread that sleeps at the gate need not leave its admission.
  (helps leave (and (not (spares w t)) (admitted t d) wakes) (given returned))
  (helps end_ending (awaits_end w t) (given returned))
  (helps uncount_work (and (counted k) wakes) (given ended))
  ; No admission starts work for ever.
  (rarely count_work))

;;; The inductive invariant

(invariant all_is_recorded (forall ((u Thread) (x Context) (e Depth) (j Work))
  (and (=> (using u x) (listed x)) (=> (calling u e) (admitted u e)) (=> (working j) (counted j))
       (=> (draining u) (ending u)))))

(invariant quiet_lasts (forall ((g Thread) (u Thread) (x Context))
  (=> (quiet g x) (and (gated x) (=> (using u x) (spares g u))))))

(invariant copy_is_whole (forall ((g Thread) (x Context))
  (ite (= (step g) Away) (not (by_itself g)) (and shut (=> (listed x) (copied g x))))))

(invariant passing_lasts (forall ((g Thread) (u Thread) (x Context) (e Depth))
  (=> (= (step g) Passed) (and (not (to_do g x)) (not (awaits_end g u)) (=> (admitted u e) (spares g u))))))

(invariant sleepers_have_cause (forall ((u Thread)) (=> (asleep u) (and shut (held_up u) (not (by_itself u))))))
