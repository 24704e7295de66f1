; Bounded: how many handles one pool has.
; src/lib.rs describes the language. Slots in the same state are alike, so this spec only counts them.

;;; State

(constant keep () Int)
(constant capped () Bool)
(constant cap () Int)
(constant one_stream () Bool)

; The slots that come on top: those that were warmed up, or made for nested leases past `keep`.
(observed extra () Int 0)

; The other slots.
(observed idle_thawed () Int 0)
(observed idle_frozen () Int 0)
(observed promised () Int 0)            ; idle, and kept for a waiter
(observed held_thawed () Int 0)
(observed held_frozen () Int 0)
(hidden peak () Int 0)                  ; the most that have been held or promised at one moment

; What the holder of the lock has come for, and how many of those slots it has frozen and found held.
(enum Asker Plain Nested WarmUp)
(observed asker () Asker Plain)
(observed seen () Int 0)

(define in_use () (+ held_thawed held_frozen promised))
(define ordinary () (+ idle_thawed idle_frozen in_use))
(define size () (+ ordinary extra))
(define count (flag) (ite flag 1 0))
(define count_not (flag) (ite flag 0 1))
(define peak_with_one_more () (ite (< in_use peak) peak (+ in_use 1)))
(define below_cap () (or (not capped) (< size cap)))

;;; Taking slots and giving them back. `flag` is the new frozen bit.

(action warm_take ()
  (require some (< 0 idle_thawed))
  (set idle_thawed (- idle_thawed 1)) (set held_thawed (+ held_thawed 1)) (set peak peak_with_one_more))

(action warm_give_back ()
  (require some (< 0 held_thawed))
  (set held_thawed (- held_thawed 1)) (set idle_thawed (+ idle_thawed 1)))

(action lock ((kind Asker))
  (set asker kind) (set seen 0))

(action freeze_idle ()
  (require some (< 0 idle_thawed))
  (set idle_thawed (- idle_thawed 1)) (set idle_frozen (+ idle_frozen 1)))

(action freeze_held ()
  (require some (< 0 held_thawed))
  (set held_thawed (- held_thawed 1)) (set held_frozen (+ held_frozen 1)) (set seen (+ seen 1)))

(action find_frozen ()
  (require another (< seen held_frozen))
  (set seen (+ seen 1)))

(action take ((flag Bool))
  (require some (< 0 idle_frozen))
  (set idle_frozen (- idle_frozen 1)) (set peak peak_with_one_more)
  (set held_frozen (+ held_frozen (count flag))) (set held_thawed (+ held_thawed (count_not flag))))

(action give_back ((flag Bool))
  (require some (< 0 held_frozen))
  (set held_frozen (- held_frozen 1)) (set seen 0)
  (set idle_frozen (+ idle_frozen (count flag))) (set idle_thawed (+ idle_thawed (count_not flag))))

(action hand_off ()
  (require some (< 0 held_frozen))
  (set held_frozen (- held_frozen 1)) (set seen 0) (set promised (+ promised 1)))

(action accept ((flag Bool))
  (also some (< 0 promised))
  (set promised (- promised 1))
  (set held_frozen (+ held_frozen (count flag))) (set held_thawed (+ held_thawed (count_not flag))))

; A close dismisses the waiter that a slot was promised to.
(action dismiss ()
  (also some (< 0 promised))
  (set promised (- promised 1)) (set idle_frozen (+ idle_frozen 1)))

;;; Growing and shrinking

(action add ()
  (require below_cap below_cap)
  (require needed (or (= (+ seen promised) ordinary) (and (< size keep) (not one_stream))))
  (theorem GrowsOnlyWhenAllAreInUse (=> (or one_stream (<= keep size)) (= in_use ordinary)))
  (set held_frozen (+ held_frozen 1)) (set peak peak_with_one_more))

(action add_extra ()
  (require below_cap below_cap)
  (also has_cause (or (= asker WarmUp) (and (= asker Nested) (<= keep size))))
  (also needed (or (= asker WarmUp) (= (+ seen promised) ordinary)))
  (set extra (+ extra 1)))

; A warm-up takes a handle whose stream has ended.
(action warm_up_idle ()
  (require some (< 0 idle_frozen))
  (also has_cause (= asker WarmUp))
  (set idle_frozen (- idle_frozen 1)) (set extra (+ extra 1)))

(action end_idle ()
  (require some (< 0 idle_frozen))
  (set idle_frozen (- idle_frozen 1)))

(action end_held ()
  (require some (< 0 held_frozen))
  (set held_frozen (- held_frozen 1)) (set seen 0))

(action end_extra ()
  (require some (< 0 extra))
  (set extra (- extra 1)))

;;; What is proved, besides GrowsOnlyWhenAllAreInUse above

; A lease holds one slot at a time or is promised one, so `peak` is at most the peak number of leases.
(theorem Bounded (or (<= ordinary peak) (and (<= ordinary keep) (not one_stream))))

(theorem Capped (or (not capped) (<= size cap) (<= size 0)))

;;; The inductive invariant

(invariant counts_are_sane
  (and (<= 0 idle_thawed) (<= 0 idle_frozen) (<= 0 held_thawed) (<= 0 extra)
       (<= 0 seen) (<= seen held_frozen) (<= in_use peak)))

(invariant bounded
  (and (or (<= ordinary peak) (and (<= ordinary keep) (not one_stream)))
       (or (not capped) (<= size cap) (<= size 0))))
