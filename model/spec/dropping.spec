; The drop of an `OwnPool`, in one context, against threads that lease, trim, exit or close.
; src/lib.rs describes the language.
;
; All of those end a slot by the same steps, and protocol.spec proves that only one of them gets its handle.
; This spec proves that the drop waits for whichever does, and that it leaves nothing behind.

;;; State

(sort Thread 1)
(sort Slot 2)

; A slot is `Ending` from the end of its word until the context has counted the end of its handle.
(enum Word Unborn Idle Held Ending Ended)
(observed word (Slot) Word Unborn)
(observed frozen (Slot) Bool false)
(observed has_handle (Slot) Bool false)   ; from the start of its create to the return of its destroy

(observed dropped () Bool false)
(observed listed () Bool true)            ; the context still knows of the pool
(observed exiting () Bool false)          ; the exit gate has shut
(hidden leased_at_drop (Slot) Bool false)

; A drop waits unless its thread is busy. `Gone` is the answer that no handle is left.
(enum Answer None Waiting DidNotWait Waited Gone)
(observed answer (Thread) Answer None)
(observed asleep (Thread) Bool false)

(define live (x) (in (word x) Idle Held))
(define some_ending () (exists ((x Slot)) (= (word x) Ending)))

;;; Slots. `flag` is the new frozen bit.

(action add ((s Slot))
  (also new (= (word s) Unborn))
  (require serves (not dropped))
  (set (word s) Held) (set (frozen s) true))

(action take ((s Slot) (flag Bool))
  (require idle (= (word s) Idle))
  (set (word s) Held) (set (frozen s) flag))

(action warm_give_back ((s Slot))
  (require held (= (word s) Held))
  (require unfrozen (not (frozen s)))
  (set (word s) Idle))

(action give_back ((s Slot) (flag Bool))
  (also held (= (word s) Held))
  (require serves (not dropped))
  (set (word s) Idle) (set (frozen s) flag))

(action freeze ((s Slot))
  (set (frozen s) true))

; The drop, a trim, a close or a thread's exit ends an idle slot, or a holder ends its own.
(action end_slot ((s Slot))
  (require live (live s))
  (set (word s) (ite (has_handle s) Ending Ended)) (set (frozen s) true))

;;; Handles

(action begin_create ((s Slot))
  (require held (= (word s) Held))
  (set (has_handle s) true))

; A create fails, or a destroy or an abandon returns.
(action end_handle ((s Slot))
  (set (has_handle s) false))

(action count ((s Slot) (wakes Bool))
  (also ending (= (word s) Ending))
  (require returned (not (has_handle s)))
  (require tells_drop (or wakes (not dropped)))
  (set (word s) Ended) (forall ((u Thread)) (set (asleep u) (and (asleep u) (not wakes)))))

;;; The drop

(action drop ()
  (require none_idle (forall ((x Slot)) (distinct (word x) Idle)))
  (require all_frozen (forall ((x Slot)) (=> (live x) (frozen x))))
  (require once (not dropped))
  (set dropped true) (forall ((x Slot)) (set (leased_at_drop x) (= (word x) Held))))

(action forget ()
  (require dropped dropped)
  (require none_left (forall ((x Slot)) (in (word x) Unborn Ended)))
  (set listed false))

(action shut_gate ()
  (set exiting true))

(action sleep ((t Thread))
  (require dropped dropped)
  (require has_cause some_ending)
  (set (asleep t) true) (set (answer t) Waiting))

; The condition variable wakes its thread for another reason, or for none.
(action wake ((t Thread))
  (set (asleep t) false))

(action return ((t Thread) (with Answer))
  (also is_answer (in with DidNotWait Waited Gone))
  (require dropped dropped)
  (require has_waited (=> (and (= with Waited) (not exiting))
                          (forall ((x Slot)) (=> (= (word x) Ending) (leased_at_drop x)))))
  (require forgotten (=> (= with Gone) (not listed)))
  (also awake (not (asleep t)))
  (set (answer t) with))

;;; What is proved

; A dropped pool has no idle handle, so it grants no lease, and each handle ends as it comes back. Once the
; drop has waited, only handles that were leased are left. If it says that none is, none is or will be.
(theorem Dropped (forall ((u Thread) (x Slot))
  (and (=> dropped (distinct (word x) Idle))
       (=> (and (= (answer u) Waited) (not exiting) (has_handle x)) (leased_at_drop x))
       (=> (= (answer u) Gone) (not (has_handle x))))))

(theorem NoLostWakeUp (forall ((u Thread)) (=> (asleep u) some_ending)))

; No lease has to end for that.
(progress DropFinishes ((w Thread))
  (while (= (answer w) Waiting))
  (rank (those ((x Slot)) (live x))
        (those ((x Slot)) (= (word x) Ending)))
  ; Destroys return, and the thread of the drop goes on.
  (helps count (and (= (word s) Ending) wakes) (given returned))
  (helps return (and (= t w) (not some_ending) (= with Waited))))

;;; The inductive invariant

(invariant handles_are_seen (forall ((x Slot)) (=> (has_handle x) (in (word x) Idle Held Ending))))

(invariant dropped_is_frozen (forall ((x Slot))
  (and (=> (and dropped (live x)) (and (= (word x) Held) (frozen x) (leased_at_drop x)))
       (=> (not listed) (and dropped (in (word x) Unborn Ended))))))

(invariant answers_stay_true (forall ((u Thread) (x Slot))
  (and (=> (distinct (answer u) None) dropped)
       (=> (and (= (answer u) Waited) (not exiting) (= (word x) Ending)) (leased_at_drop x))
       (=> (= (answer u) Gone) (not listed))
       (=> (asleep u) (and dropped some_ending)))))
