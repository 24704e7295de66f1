//! Threads with more keys than their caches hold, beside a thread that trims.

use leasehold_model::testing::Noop;
use leasehold_model::{Identity, Ownership, Table};
use std::thread;

#[test]
fn a_trim_may_sweep_a_threads_entries_while_it_leases() {
    let identity = Identity { address: 1, life: 1 };
    let context = &Table::new().open(identity, (), Ownership::Borrowed, ()).unwrap();
    let lease = |key: u64| drop(context.lease::<Noop<(), u64>>(&(key % 200), &()).unwrap());
    thread::scope(|scope| {
        let workers = [(); 3].map(|()| scope.spawn(move || (0..10_000).for_each(lease)));
        while !workers.iter().all(thread::ScopedJoinHandle::is_finished) {
            context.trim();
            thread::sleep(std::time::Duration::from_millis(3));
        }
    });
    context.close().unwrap();
    let stats = context.stats();
    assert_eq!((stats.destroyed, stats.last_error), (stats.created, None));
}
