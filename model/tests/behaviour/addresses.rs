//! A handle that is bound to a pinned stream keeps that stream's address from being reused (guarantee Clean).

use leasehold_model::{
    Backend, Context, Identity, Ledger, Native, Ownership, Prepare, Request, Stream, Table,
};
use std::sync::Arc;

struct Device;

impl Native for Device {
    type Error = ();

    fn release(&self) -> Result<(), ()> {
        Ok(())
    }
}

/// A stream is a number, and a handle is that of the stream to which it was last bound.
struct Library;

impl Backend for Library {
    const NAME: &'static str = "library";
    type Native = Device;
    type Key = ();
    type Handle = u64;
    type Stream = Arc<u64>;

    fn create(_: &Device, (): &()) -> Result<u64, ()> {
        Ok(0)
    }

    fn destroy(_: &Device, _: u64) -> Result<(), ()> {
        Ok(())
    }

    fn prepare(_: &Device, handle: &mut u64, stream: &Arc<u64>, needs: Prepare) -> Result<(), ()> {
        if needs.rebind {
            *handle = **stream;
        }
        Ok(())
    }
}

/// Has a stream end after `forget`. If nothing else refers to it by then, the next stream takes its address, as
/// an allocator could have it do.
fn next_stream_is_bound(forget: fn(&Context<Device>, &Arc<u64>)) {
    let (table, identity) = (Table::new(), Identity { address: 1, life: 1 });
    let context = table.open(identity, Device, Ownership::Owned, ()).unwrap();
    let bound = |stream: &Arc<u64>| *context.lease::<Library>(&(), stream).unwrap().handle();
    let mut stream = Arc::new(1);
    assert_eq!(bound(&stream), 1);
    forget(&context, &stream);
    match Arc::get_mut(&mut stream) {
        Some(number) => *number = 2,
        None => stream = Arc::new(2),
    }
    assert_eq!(bound(&stream), 2);
}

#[test]
fn after_its_stream_is_said_to_be_done() {
    next_stream_is_bound(|context, stream| context.stream_done(stream.id()));
}

#[test]
fn after_an_owned_lease_and_then_a_warm_one() {
    next_stream_is_bound(|context, stream| {
        let ledger = Ledger::<Library>::new();
        let ticket = ledger.keep_owned(Request::new(&(), stream).owned().lease(context).unwrap());
        drop(ledger.take(ticket));
        drop(context.lease::<Library>(&(), stream).unwrap());
    });
}
