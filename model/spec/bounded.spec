; Bounded: how many handles one pool has.
; src/lib.rs describes the language. Slots in the same state are alike, so this spec only counts them.
;
; A handle counts from the start of its create until it is chosen to be destroyed, or is set aside. So a create
; may overlap the destroy of the handle that it replaces.

;;; State

(constant one_stream () Bool)

; The policy, which may change at any time.
(observed keep () Int 0)
(observed capped () Bool false)
(observed cap () Int 0)
(hidden most_keep () Int 0)             ; the greatest that `keep` has been
(hidden had () Int 0)                   ; the pool's size when the cap last changed

; The slots that come on top: those that were warmed up, were made for nested leases past `keep`, or have
; served a lease that belongs to no thread. Those that still do count towards the cap, but not towards `keep`.
(observed extra () Int 0)
(observed owned () Int 0)

; The other slots.
(observed idle_thawed () Int 0)
(observed idle_frozen () Int 0)
(observed promised () Int 0)            ; idle, and kept for a waiter
(observed held_thawed () Int 0)
(observed held_frozen () Int 0)
(hidden closed () Bool false)           ; waiters have been dismissed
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
(define beyond_cap () (and capped (< cap size)))
(define below_keep () (< (- size owned) keep))

;;; Taking slots and giving them back. `flag` is the new frozen bit.

(action warm_take ()
  (require some (< 0 idle_thawed))
  (theorem Capped (not beyond_cap))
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
  (require open (not closed))
  (theorem Capped (not beyond_cap))
  (set idle_frozen (- idle_frozen 1)) (set peak peak_with_one_more)
  (set held_frozen (+ held_frozen (count flag))) (set held_thawed (+ held_thawed (count_not flag))))

(action give_back ((flag Bool))
  (require some (< 0 held_frozen))
  (require within_cap (not beyond_cap))
  (set held_frozen (- held_frozen 1)) (set seen 0)
  (set idle_frozen (+ idle_frozen (count flag))) (set idle_thawed (+ idle_thawed (count_not flag))))

(action hand_off ()
  (require some (< 0 held_frozen))
  (also within_cap (not beyond_cap))
  (set held_frozen (- held_frozen 1)) (set seen 0) (set promised (+ promised 1)))

; A promise is kept, even if the cap has been lowered since.
(action accept ((flag Bool))
  (also some (< 0 promised))
  (require stays_frozen (or flag (not beyond_cap)))
  (set promised (- promised 1))
  (set held_frozen (+ held_frozen (count flag))) (set held_thawed (+ held_thawed (count_not flag))))

; A close, or the drop of the pool, dismisses the waiter that a slot was promised to.
(action dismiss ()
  (also some (< 0 promised))
  (set promised (- promised 1)) (set idle_frozen (+ idle_frozen 1)) (set closed true))

;;; Growing and shrinking

; A create begins, or a handle that was set aside takes its place.
(action add ((flag Bool))
  (require below_cap below_cap)
  (require needed (or (= (+ seen promised) ordinary) (and below_keep (not one_stream))))
  (theorem GrowsOnlyWhenAllAreInUse (=> (or one_stream (not below_keep)) (= in_use ordinary)))
  (set held_frozen (+ held_frozen (count flag))) (set held_thawed (+ held_thawed (count_not flag)))
  (set peak peak_with_one_more))

(action add_extra ()
  (require below_cap below_cap)
  (also has_cause (or (= asker WarmUp) (and (= asker Nested) (not below_keep))))
  (also needed (or (= asker WarmUp) (= (+ seen promised) ordinary)))
  (set extra (+ extra 1)))

; A warm-up takes a handle whose stream has ended.
(action warm_up_idle ()
  (require some (< 0 idle_frozen))
  (also has_cause (= asker WarmUp))
  (set idle_frozen (- idle_frozen 1)) (set extra (+ extra 1)))

; These three also stand for a handle that is set aside, as one beyond the cap is.
(action end_idle ()
  (require some (< 0 idle_frozen))
  (set idle_frozen (- idle_frozen 1)))

(action end_held ()
  (require some (< 0 held_frozen))
  (set held_frozen (- held_frozen 1)) (set seen 0))

(action end_extra ()
  (require some (and (< 0 extra) (< owned extra)))
  (set extra (- extra 1)))

;;; Leases that belong to no thread

(action disown ()
  (require some (< 0 held_frozen))
  (set held_frozen (- held_frozen 1)) (set seen 0) (set extra (+ extra 1)) (set owned (+ owned 1)))

(action disown_extra ()
  (require some (< owned extra))
  (set owned (+ owned 1)))

(action end_owned_lease ()
  (also some (< 0 owned))
  (set owned (- owned 1)))

;;; A change of policy

(action set_keep ((new Int))
  (set keep new) (set most_keep (ite (< most_keep new) new most_keep)))

; Every slot has been frozen, and idle ones have been set aside for as long as there were too many.
(action set_cap ((has_cap Bool) (new Int))
  (require none_idle (or (not has_cap) (<= size new) (= (+ idle_thawed idle_frozen) 0)))
  (require all_frozen (or (not has_cap) (<= size new) (= held_thawed 0)))
  (set capped has_cap) (set cap new) (set had size))

;;; What is proved, besides GrowsOnlyWhenAllAreInUse and the two parts of Capped above

; A lease holds one slot at a time or is promised one, so `peak` is at most the peak number of leases.
(theorem Bounded (or (<= ordinary peak) (and (<= ordinary most_keep) (not one_stream))))

; Only a lowered cap leaves a pool with more handles, and then it neither grows nor grants a new lease.
(theorem Capped (=> beyond_cap (<= size had)))

;;; The inductive invariant

(invariant counts_are_sane
  (and (<= 0 idle_thawed) (<= 0 idle_frozen) (<= 0 held_thawed) (<= 0 extra) (<= owned extra)
       (<= keep most_keep) (<= 0 seen) (<= seen held_frozen) (<= in_use peak)))

(invariant bounded
  (and (or (<= ordinary peak) (and (<= ordinary most_keep) (not one_stream)))
       (=> beyond_cap (and (<= size had) (= idle_thawed 0) (= held_thawed 0) (or closed (= idle_frozen 0))))))
