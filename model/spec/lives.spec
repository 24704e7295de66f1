; The table's contexts at one address, which the driver reuses: `Table::open` never splits a living context.
; src/lib.rs describes the language.
;
; A life belongs to the driver, and a context is the core's record of one. A life that is closed and opened
; again has several contexts in turn. Those of dead lives stay listed until their leases end.

(sort Life 2)
(sort Context 3)
(constant life (Context) Life)

(enum Status Unborn Alive Dead)
(observed status (Life) Status Unborn)
(observed listed (Context) Bool false)
(observed abandoned (Context) Bool false)
(hidden covered (Context) Bool false)   ; a later context has been listed after it

(define alive (x) (= (status x) Alive))

;;; The driver. Its guards are assumptions.

(action begin_life ((l Life))
  (require never_repeats (= (status l) Unborn))
  (require address_is_free (forall ((m Life)) (not (alive m))))
  (set (status l) Alive))

(action end_life ((l Life))
  (set (status l) Dead))

;;; The table

; `Table::open` looks only at the newest context. If that is of another life, it asks whether the new life
; is alive. That may not change during the call.
(action open ((c Context) (newest Context))
  (require has_lived (distinct (status (life c)) Unborn))
  (require newest (forall ((d Context)) (=> (listed d) (or (= d newest) (covered d)))))
  (require displaces (=> (listed newest)
    (or (abandoned newest) (and (distinct (life newest) (life c)) (alive (life c))))))
  (also new (not (listed c)))
  (set (listed c) true)
  (forall ((d Context)) (set (covered d) (or (covered d) (listed d)))))

(action abandon ((c Context))
  (set (abandoned c) true))

(action unlist ((c Context))
  (set (listed c) false))

;;; What is proved

(theorem OneContext (forall ((c Context) (d Context))
  (=> (and (listed c) (listed d) (= (life c) (life d)) (alive (life c)))
      (or (= c d) (abandoned c) (abandoned d)))))

;;; The inductive invariant

(invariant one_life (forall ((l Life) (m Life)) (=> (and (alive l) (alive m)) (= l m))))

(invariant only_the_newest_is_in_use (forall ((c Context) (d Context))
  (and (=> (listed c) (distinct (status (life c)) Unborn))
       (=> (covered c) (or (abandoned c) (= (status (life c)) Dead)))
       (=> (and (listed c) (listed d)) (or (= c d) (covered c) (covered d))))))
