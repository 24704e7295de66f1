//! What errors and values say about themselves.

use crate::rig::*;
use leasehold_model::Object;
use leasehold_model::testing::Noop;

#[test]
fn every_error_says_what_happened() {
    let messages: [(Refusal, &str); 15] = [
        (Error::Closed, "the context is closed"),
        (Error::ShutDown, "Leasehold was shut down, or the process is exiting"),
        (Error::Forked, "a forked child cannot use its parent's GPU state"),
        (
            Error::WouldDeadlock,
            "waiting could deadlock: this thread holds a lease, or is inside a library call or \
             close callback",
        ),
        (
            Error::Exhausted { library: "blas" },
            "every blas handle is in use, and the policy allows no more",
        ),
        (
            Error::TimedOut { leases: vec![("blas", 2), ("solver", 1)] },
            "close timed out; blas still has 2 leases; solver still has 1 lease",
        ),
        (
            Error::TimedOut { leases: vec![] },
            "close timed out; a destroy or close callback is still running",
        ),
        (Error::InvalidPolicy { reason: "why" }, "invalid policy: why"),
        (
            Error::PolicyFixed { library: "blas" },
            "blas cannot change to or from per_thread after its first lease or warm-up",
        ),
        (
            Error::BeyondCap { requested: 3, cap: 2 },
            "cannot warm up 3 handles: the policy's cap is 2",
        ),
        (Error::AlreadyOpen, "cannot take ownership of a context that is already open"),
        (panicked("why"), "a library call or close callback panicked: why"),
        (Error::Vendor(Failure::Inner("status 3")), "status 3"),
        (Error::Vendor(Failure::Dead), "the context is dead"),
        (INJECTED, "injected failure"),
    ];
    for (error, message) in messages {
        let error: Box<dyn std::error::Error + Send + Sync> = Box::new(error);
        assert_eq!(error.to_string(), message);
    }
}

#[test]
fn debug_output_names_the_value() {
    let rig = Rig::pooled();
    let lease = rig.lease(&MAIN).unwrap();
    assert_eq!(format!("{lease:?}"), r#"Lease("blas")"#);
    assert_eq!(format!("{:?}", lease.handle()), format!("Tracked({})", lease.handle().serial()));
    assert_eq!(format!("{:?}", rig.gpu), "Context { address: 0x1000, ownership: Owned, .. }");
    assert_eq!(format!("{:?}", rig.table), "Table { .. }");
    assert_eq!(format!("{:?}", rig.callback(1)), "CloseToken { .. }");
    assert_eq!(format!("{:?}", rig.checker), format!("Checker({:?})", rig.checker.tally()));
    let object = Object::new((), Ownership::Borrowed, ());
    assert_eq!(format!("{object:?}"), "Object((), Borrowed)");
    assert_eq!(format!("{:?}", object.lease::<Noop>(&(), &()).unwrap()), r#"Lease("noop")"#);
}
