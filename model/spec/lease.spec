; One call for a lease, through its waits, its failed creates and its out-of-memory hook: it returns.
; src/lib.rs describes the language. queue.spec proves that each stay in a queue ends, hand-offs included.

;;; State

(enum Stage Looking Queued Creating Returned)
(observed stage () Stage Looking)

; A search ends with a handle or an error. After an error, a hook may ask for another.
(enum Retry First Second Third)
(hidden may_retry (Retry) Bool true)
(observed has_failed () Bool false)       ; a create of this search has come to nothing

(observed has_waited () Bool false)
(observed old () Bool false)              ; a minute has passed since this search first waited

; Unless it has waited in between, each create has a greater need than the last.
(enum Need Optional Required LastResort)
(hidden may_create (Need) Bool true)

;;; Actions

(action create ((need Need))
  (also searching (in stage Looking Queued))
  (require untried (may_create need))
  (set stage Creating) (set (may_create need) false))

; The create fails, or is called off to save memory.
(action fail ()
  (require creating (= stage Creating))
  (set stage Looking) (set has_failed true))

; For its first minute, a waiter may try again and again whether there is room.
(action join ()
  (also looking (= stage Looking))
  (also has_hope (may_create LastResort))
  (set stage Queued) (set has_waited true)
  (forall ((n Need)) (set (may_create n) (or (may_create n) (not old)))))

(action age ()
  (also waited has_waited)
  (set old true))

(action call_hook ((retry Retry))
  (require has_retry (may_retry retry))
  (also has_cause (and has_failed (in stage Looking Queued)))
  (set stage Looking) (set (may_retry retry) false) (set has_failed false) (set has_waited false) (set old false)
  (forall ((n Need)) (set (may_create n) true)))

; It has taken a handle, been handed one or created one, or else it has an error.
(action return ()
  (set stage Returned))

;;; What is proved

(define tries_count () (or old (not has_waited)))

(progress LeaseReturns ()
  (while (distinct stage Returned))
  (rank (those ((r Retry)) (may_retry r))
        (not has_waited)
        (not old)
        (those ((n Need)) (and tries_count (may_create n)))
        (and tries_count (= stage Creating))
        (and tries_count (distinct stage Queued)))
  ; Time passes.
  (helps age (not tries_count))
  ; The call leaves each stage, by the action that is named here or by another. Creates and hooks return, a
  ; thread that can run does, and WaiterFinishes ends each stay in a queue.
  (helps fail (and tries_count (= stage Creating)))
  (helps return (and tries_count (= stage Looking)))
  (helps return (and tries_count (= stage Queued))))
