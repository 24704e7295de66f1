; The gate that shuts by itself, in one context: it misses no call, and its wait ends (gate/activity.rs).
; src/lib.rs describes the language.
;
; This gate does not wait for a lease that is only held. It tells from two flags in each slot, which the holder
; writes with no lock. So each read and each write of a flag is an action.

;;; State

(sort Thread 1)
(sort Slot 2)

; A lease makes vendor calls while it is `Beginning`. `Unheld` is a slot that is idle, new or ended.
(enum Stage Unheld Beginning Leased Ending)
(observed stage (Slot) Stage Unheld)
(observed holder (Slot) Thread any)
(observed calling (Slot) Bool true)
(observed exposed (Slot) Bool false)
(observed using (Slot) Bool false)        ; its holder is inside the vendor's library
(observed spared (Slot) Bool false)       ; its holder is exiting the process, or the gate has put it to sleep

(observed abandoned () Bool false)        ; the context's flag
(observed sealed () Bool false)           ; every slot is frozen, and none is idle
(observed callers () Bool false)          ; a thread that is not spared makes calls that no slot shows
(observed drained (Thread) Bool false)    ; it is ending, and has begun to wait for its per-thread stream
(hidden in_hand () Bool false)            ; a slot has ended, and its handle is still to be abandoned

; What a holder has learnt by finding `abandoned` unset.
(observed refused (Thread) Bool false)    ; what it found last
(hidden may_raise (Slot) Bool false)      ; it may set `calling`
(hidden may_call (Slot) Bool false)       ; it had set `calling` before it looked
(hidden bare (Slot) Bool false)           ; it had set `exposed` before it looked, and has the bare handle

; What the gate has last read of a slot.
(enum Look Busy NotCalling Resting)
(observed look (Slot) Look Busy)
(observed passed () Bool false)

(define held (x) (distinct (stage x) Unheld))
(define leased (x) (= (stage x) Leased))
(define counts (x) (and (held x) (not (spared x))))
(define is_open_to (u x) (and (not abandoned) (leased x) (= (holder x) u)))

;;; A lease

; protocol.spec proves that no slot is taken or added once all are frozen and the context is closing.
(action take ((t Thread) (s Slot))
  (require unheld (not (held s)))
  (require open (not sealed))
  (set (stage s) Beginning) (set (holder s) t) (set (spared s) false))

; Some libraries lend the bare handle with each lease.
(action reset_exposed ((s Slot) (is_bare Bool))
  (require beginning (= (stage s) Beginning))
  (set (exposed s) is_bare))

(action begin_lease ((s Slot))
  (require beginning (= (stage s) Beginning))
  (require returned (not (using s)))
  (set (stage s) Leased) (set (calling s) false) (set (bare s) (exposed s)))

; The holder reads `abandoned`.
(action check ((t Thread))
  (set (refused t) abandoned)
  (forall ((x Slot)) (set (may_raise x) (or (may_raise x) (is_open_to t x))))
  (forall ((x Slot)) (set (may_call x) (or (may_call x) (and (is_open_to t x) (calling x)))))
  (forall ((x Slot)) (set (bare x) (or (bare x) (and (is_open_to t x) (exposed x))))))

(action begin_call ((s Slot))
  (require not_refused (may_raise s))
  (set (calling s) true) (set (may_raise s) false))

(action end_call ((s Slot))
  (require leased (leased s))
  (require returned (or (bare s) (not (using s))))
  (set (calling s) false) (set (may_call s) false))

(action expose ((s Slot))
  (also leased (leased s))
  (set (exposed s) true))

(action begin_use ((s Slot))
  (require allowed (or (= (stage s) Beginning) (may_call s) (bare s)))
  (set (using s) true))

(action end_use ((s Slot))
  (set (using s) false))

(action end_lease ((s Slot))
  (require leased (leased s))
  (require returned (not (using s)))
  (set (stage s) Ending) (set (calling s) true)
  (set (may_raise s) false) (set (may_call s) false) (set (bare s) false))

; A lease that has failed to begin does this too.
(action give_back ((s Slot))
  (require not_leased (in (stage s) Beginning Ending))
  (require returned (not (using s)))
  (set (stage s) Unheld) (set in_hand sealed))

;;; Calls that no slot shows. protocol.spec proves that they reach no vendor once the gate has found none.

(action begin_calls ()
  (require has_handle (or in_hand (not sealed)))
  (set callers true) (set in_hand false))

; This one does reach the vendor, and table.spec proves that the gate waits for it.
(action begin_drain ((t Thread))
  (require once (not (drained t)))
  (set (drained t) true) (set callers true))

(action end_calls ()
  (set callers false))

;;; The gate

(action abandon ()
  (set abandoned true))

(action seal ()
  (require abandoned abandoned)
  (set sealed true))

(action spare ((s Slot))
  (also held (held s))
  (set (spared s) true))

(action read_calling ((s Slot))
  (require sealed sealed)
  (set (look s) (ite (calling s) Busy (ite (= (look s) Busy) NotCalling (look s)))))

(action read_exposed ((s Slot))
  (require in_order (distinct (look s) Busy))
  (set (look s) (ite (exposed s) Busy Resting)))

(action pass ()
  (require sealed sealed)
  (require all_resting (forall ((x Slot)) (=> (counts x) (= (look x) Resting))))
  (also no_caller (not callers))
  (set passed true))

;;; What is proved

; Once the gate has passed, no holder is in a call or has the bare handle, unless it is spared.
(theorem NoCallIsMissed (forall ((x Slot))
  (=> (and passed (not (spared x))) (and (not (using x)) (not (bare x))))))

(define rests (x) (and (leased x) (not (calling x)) (not (exposed x))))

; No lease has to end unless its bare handle was asked for, and no thread that is spared has to do anything.
(progress GateFinishes ()
  (while (and sealed (not passed)))
  (rank (those ((u Thread)) (not (drained u)))
        (those ((x Slot)) (held x))
        (those ((x Slot)) (counts x))
        (those ((x Slot)) (= (stage x) Beginning))
        (those ((x Slot)) (leased x))
        (those ((x Slot)) (and (leased x) (not (exposed x))))
        (those ((x Slot)) (may_raise x))
        (those ((x Slot)) (and (leased x) (calling x)))
        in_hand
        callers
        (those ((x Slot)) (and (rests x) (distinct (look x) Resting)))
        (those ((x Slot)) (and (rests x) (= (look x) Busy))))
  ; Vendor calls and callbacks return, and a lease whose bare handle was asked for is dropped.
  (helps begin_lease (and (counts s) (= (stage s) Beginning)) (given returned))
  (helps end_call (and (counts s) (leased s) (calling s)) (given returned))
  (helps end_lease (and (counts s) (leased s) (exposed s)) (given returned))
  (helps give_back (and (counts s) (= (stage s) Ending)))
  (helps end_calls callers)
  ; The gate looks again after a time, so it relies on no wake-up.
  (helps read_calling (and (rests s) (= (look s) Busy)))
  (helps read_exposed (and (rests s) (= (look s) NotCalling)))
  (helps pass (and (not callers) (forall ((x Slot)) (=> (counts x) (and (rests x) (= (look x) Resting)))))))

;;; The inductive invariant

(invariant flags_come_first (forall ((x Slot))
  (and (=> (or (may_call x) (not (leased x))) (calling x))
       (=> (bare x) (exposed x))
       (=> (or (may_raise x) (may_call x) (bare x)) (leased x))
       (=> (using x) (or (= (stage x) Beginning) (may_call x) (bare x))))))

(invariant looks_stay_true (forall ((x Slot))
  (and (=> (distinct (look x) Busy) (and sealed (distinct (stage x) Beginning) (not (may_call x))))
       (=> (= (look x) Resting) (not (bare x))))))

(invariant passing_lasts (forall ((x Slot))
  (and (=> sealed abandoned)
       (=> passed sealed)
       (=> (and passed (not (spared x)))
           (and (distinct (stage x) Beginning) (not (may_call x)) (not (bare x)))))))
