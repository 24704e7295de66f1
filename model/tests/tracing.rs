//! The events of the `tracing` feature: `cargo test -p leasehold-model --features tracing`.
//!
//! A subscriber is global, so this is one test in a binary of its own.

#![cfg(feature = "tracing")]

use leasehold_model::testing::Noop;
use leasehold_model::{Context, Error, Identity, Ownership, Policy, Table};
use std::fmt::{Debug, Write};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Metadata, Subscriber, field::Field};

type Blas = Noop<Arc<u8>>;

/// Whoever holds this keeps other threads inside their next event.
static BRAKE: Mutex<()> = Mutex::new(());

/// The worst subscriber: after noting an event, it re-enters the core and then panics.
struct Recorder(mpsc::Sender<String>, Context<()>);

impl Subscriber for Recorder {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target() == "leasehold" && *metadata.level() == Level::DEBUG
    }

    fn event(&self, event: &Event) {
        let mut line = String::new();
        event.record(&mut |field: &Field, value: &dyn Debug| {
            write!(line, "{field}={value:?} ").unwrap();
        });
        self.1.stats();
        self.0.send(line).unwrap();
        drop(BRAKE.lock());
        std::panic::resume_unwind(Box::new("in the subscriber"));
    }

    fn new_span(&self, _: &Attributes) -> Id {
        unreachable!("the core opens no span")
    }

    fn record(&self, _: &Id, _: &Record) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

#[test]
fn each_slow_step_is_one_event_outside_the_lock_and_a_warm_lease_is_none() {
    let identity = Identity { address: 0xab, life: 1 };
    let context = Table::new().open(identity, (), Ownership::Owned, ()).unwrap();
    context.configure::<Blas>(Policy::shared()).unwrap();
    let (sender, events) = mpsc::channel();
    tracing::subscriber::set_global_default(Recorder(sender, context.clone())).unwrap();
    let expect = |name: &str| {
        let line = events.recv_timeout(Duration::from_secs(60)).unwrap();
        assert_eq!(line, format!(r#"event="{name}" library="noop" context=0xab "#));
    };
    let expect_no_more = || assert_eq!(events.try_recv().ok(), None);
    let (first, second) = (Arc::new(0), Arc::new(0));
    let lease = |stream| context.lease::<Blas>(&(), stream).unwrap();

    drop(lease(&first));
    expect("create");
    lease(&first).mark_dirty();
    drop(lease(&first));
    expect_no_more();
    let held = lease(&second);
    expect("rebind");

    std::thread::scope(|scope| {
        let _brake = BRAKE.lock();
        scope.spawn(|| drop(lease(&second)));
        expect("wait");
        // After this long, the handle is handed to the waiter.
        std::thread::sleep(Duration::from_millis(10));
        drop(held);
        // Only an event can hold a waiter here, queued beside an idle handle that is its due.
        let refusal = context.try_lease::<Blas>(&(), &second).unwrap_err();
        assert_eq!((refusal, context.stats().idle), (Error::Exhausted { library: "noop" }, 1));
    });
    expect_no_more();
    context.trim();
    expect("destroy");

    let held = lease(&first);
    expect("create");
    std::thread::scope(|scope| {
        scope.spawn(|| context.close().unwrap());
        expect("close_wait");
        context.abandon();
        drop(held);
    });
    expect("abandon");
    expect_no_more();
}
