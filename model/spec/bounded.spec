; Bounded: how many handles one pool has, and when it may grow.
; src/lib.rs describes the language. Slots in the same state are alike, so this spec only counts them.

;;; State

(constant keep () Int)
(constant capped () Bool)
(constant cap () Int)
(constant one_stream () Bool)

(observed idle_thawed () Int 0)
(observed idle_frozen () Int 0)
(observed held_thawed () Int 0)
(observed held_frozen () Int 0)
(observed warmed () Int 0)              ; the slots that warm-ups added
(hidden peak () Int 0)                  ; the most that have been held at one moment

; What the holder of the lock knows.
(enum Asker Patient Urgent WarmUp)      ; an urgent lease is nested, out of time, or has had a failure
(enum Place Alone First Behind)         ; nobody waits; it is the first waiter; another is
(observed asker () Asker Patient)
(observed place () Place Alone)
(observed seen () Int 0)                ; the slots that it has frozen and found held

; A drought begins when the first waiter finds no handle, and becomes a stall after 32 ms.
(enum Drought NoDrought Dry Stalled)
(observed drought () Drought NoDrought)
(hidden relieved () Bool false)         ; in it, a lease ended with no waiter, or took a handle in turn

(define held () (+ held_thawed held_frozen))
(define size () (+ idle_thawed idle_frozen held))
(define dry () (distinct drought NoDrought))
(define count (flag) (ite flag 1 0))
(define count_not (flag) (ite flag 0 1))
(define peak_with_one_more () (ite (< held peak) peak (+ held 1)))
(define below_cap () (or (not capped) (< size cap)))
(define takes_in_turn () (and (distinct place Behind) (distinct asker WarmUp)))

;;; Taking slots and giving them back. `flag` is the new frozen bit.

(action warm_take ()
  (require some (< 0 idle_thawed))
  (set idle_thawed (- idle_thawed 1)) (set held_thawed (+ held_thawed 1)) (set peak peak_with_one_more))

(action warm_give_back ()
  (require some (< 0 held_thawed))
  (set held_thawed (- held_thawed 1)) (set idle_thawed (+ idle_thawed 1))
  (set relieved (or relieved dry)))

(action lock ((kind Asker) (at Place))
  (set asker kind) (set place at) (set seen 0))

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
  (require stays_frozen (or flag (not dry)))
  (require ends_drought (not (and dry takes_in_turn)))
  (set idle_frozen (- idle_frozen 1)) (set peak peak_with_one_more)
  (set held_frozen (+ held_frozen (count flag))) (set held_thawed (+ held_thawed (count_not flag)))
  (set relieved (or relieved (and dry takes_in_turn))))

(action give_back ((flag Bool))
  (require some (< 0 held_frozen))
  (require stays_frozen (or flag (not dry)))
  (require ends_drought (not (and dry (= place Alone))))
  (set held_frozen (- held_frozen 1)) (set seen 0)
  (set idle_frozen (+ idle_frozen (count flag))) (set idle_thawed (+ idle_thawed (count_not flag)))
  (set relieved (or relieved (and dry (= place Alone)))))

;;; Growing and shrinking

(action add ((flag Bool))
  (require below_cap below_cap)
  (require needed (or (= seen size) (and (< size keep) (not one_stream))))
  (require has_cause (or (< size keep) (= size 0) (= asker Urgent) (= drought Stalled)))
  (require stays_frozen (or flag (not dry)))
  (theorem GrowsOnlyInAStall (=> (and (<= keep size) (< 0 size) (distinct asker Urgent))
    (and (= drought Stalled) (not relieved) (= held size))))
  (set held_frozen (+ held_frozen (count flag))) (set held_thawed (+ held_thawed (count_not flag)))
  (set peak peak_with_one_more))

(action warm_up ((flag Bool))
  (require below_cap below_cap)
  (require stays_frozen (or flag (not dry)))
  (set held_frozen (+ held_frozen (count flag))) (set held_thawed (+ held_thawed (count_not flag)))
  (set warmed (+ warmed 1)) (set peak peak_with_one_more))

(action end_idle ((was_warmed Bool))
  (require some (and (< 0 idle_frozen) (<= (count was_warmed) warmed)))
  (set idle_frozen (- idle_frozen 1)) (set warmed (- warmed (count was_warmed))))

(action end_held ((was_frozen Bool) (was_warmed Bool))
  (require some (and (< 0 (ite was_frozen held_frozen held_thawed)) (<= (count was_warmed) warmed)))
  (set held_frozen (- held_frozen (count was_frozen))) (set seen 0)
  (set held_thawed (- held_thawed (count_not was_frozen))) (set warmed (- warmed (count was_warmed))))

;;; Droughts

(action begin_drought ()
  (require all_frozen (= (+ idle_thawed held_thawed) 0))
  (set drought Dry))

(action stall ()
  (require dry dry)
  (set drought Stalled))

(action end_drought ()
  (set drought NoDrought) (set relieved false))

;;; What is proved, besides GrowsOnlyInAStall above

; A call holds one slot at a time, so `peak` is at most the peak number of leases and warm-ups.
(theorem Bounded
  (or (<= (- size warmed) peak) (and (<= (- size warmed) keep) (not one_stream))))

(theorem Capped (or (not capped) (<= size cap) (= size 0)))

;;; The inductive invariant

(invariant counts_are_sane
  (and (<= 0 idle_thawed) (<= 0 idle_frozen) (<= 0 held_thawed) (<= 0 warmed)
       (<= 0 seen) (<= seen held_frozen) (<= held peak)))

(invariant bounded
  (and (or (<= (- size warmed) peak) (and (<= (- size warmed) keep) (not one_stream)))
       (or (not capped) (<= size cap) (= size 0))))

(invariant drought_is_frozen
  (and (not relieved) (=> dry (= (+ idle_thawed held_thawed) 0))))
