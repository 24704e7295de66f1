; Identity: a handle serves one library in one life of one context, however addresses are reused.
; src/lib.rs describes the language.
;
; A life is a native context from its creation until its end. A call asks for a lease or for a warm-up.

;;; State

(sort Address 2)
(sort Life 2)
(sort Library 2)
(sort Slot 1)
(sort Call 1)

(constant address (Life) Address)
(constant life_of (Slot) Life)          ; where its handle is created
(constant library (Slot) Library)

(enum Status Unborn Alive Dead)
(observed status (Life) Status Unborn)

(hidden cached (Slot) Bool false)       ; some thread's cache has it
(hidden label (Slot) Address any)       ; under this address

(enum Way Unasked ByContext ByAddress)
(enum Grip Nothing Warm Cold Granted)   ; how it holds its slot
(observed way (Call) Way Unasked)
(observed wanted_life (Call) Life any)
(observed wanted_library (Call) Library any)
(observed grip (Call) Grip Nothing)
(observed slot (Call) Slot any)

(define alive (x) (= (status x) Alive))

;;; The driver and the caller. Their guards are assumptions.

(action begin_life ((l Life))
  (also never_repeats (= (status l) Unborn))
  (require address_is_free (forall ((m Life)) (=> (alive m) (distinct (address m) (address l)))))
  (set (status l) Alive))

(action end_life ((l Life))
  (require not_during_a_call
    (forall ((j Call)) (not (and (= (way j) ByAddress) (= (wanted_life j) l)))))
  (set (status l) Dead))

; Asking by address means the life that is there now. A `Context` value may be of a dead one.
(action ask ((k Call) (how Way) (l Life) (b Library))
  (require new (= (way k) Unasked))
  (require current (=> (= how ByAddress) (alive l)))
  (set (way k) how) (set (wanted_life k) l) (set (wanted_library k) b))

(action return ((k Call))
  (set (way k) Unasked) (set (grip k) Nothing))

;;; Leases

; A cold lease takes or adds a slot in the context that its caller has, or that `Table::open` returned.
(action take_cold ((k Call) (s Slot))
  (require asked (distinct (way k) Unasked))
  (require same_life (= (life_of s) (wanted_life k)))
  (require same_library (= (library s) (wanted_library k)))
  (also one_at_a_time (= (grip k) Nothing))
  (set (grip k) Cold) (set (slot k) s)
  (set (cached s) true) (set (label s) (address (life_of s))))

; A warm lease by address cannot tell which life the slot is of.
(action take_warm ((k Call) (s Slot))
  (require cached (cached s))
  (require in_scope (ite (= (way k) ByAddress)
    (= (label s) (address (wanted_life k)))
    (and (= (way k) ByContext) (= (life_of s) (wanted_life k)))))
  (require same_library (= (library s) (wanted_library k)))
  (also one_at_a_time (= (grip k) Nothing))
  (set (grip k) Warm) (set (slot k) s))

(action give_back ((k Call))
  (set (grip k) Nothing))

; `Native::enter` fails in a dead life.
(action grant ((k Call))
  (require holds (in (grip k) Warm Cold))
  (require entered (alive (life_of (slot k))))
  (set (grip k) Granted))

;;; What is proved

(theorem Identity (forall ((j Call))
  (=> (= (grip j) Granted)
      (and (= (life_of (slot j)) (wanted_life j)) (= (library (slot j)) (wanted_library j))))))

;;; The inductive invariant

(invariant one_life_at_an_address (forall ((l Life) (m Life))
  (=> (and (alive l) (alive m) (= (address l) (address m))) (= l m))))

(invariant labels_are_true (forall ((x Slot))
  (=> (cached x) (= (label x) (address (life_of x))))))

(invariant slot_suits (forall ((j Call))
  (and (=> (= (way j) ByAddress) (alive (wanted_life j)))
       (=> (distinct (grip j) Nothing)
           (and (distinct (way j) Unasked)
                (= (library (slot j)) (wanted_library j))
                (or (= (life_of (slot j)) (wanted_life j))
                    (and (= (grip j) Warm) (= (way j) ByAddress)
                         (= (address (life_of (slot j))) (address (wanted_life j))))))))))
