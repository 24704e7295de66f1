//! Taking a handle that is at hand, and giving it back.

use crate::{Library, Stream, Suite, open};
use crossbeam_queue::ArrayQueue;
use crossbeam_utils::CachePadded;
use leasehold_model::{Policy, Table};
use std::cell::RefCell;
use std::collections::HashMap;
use std::hint::black_box;
use std::sync::{Barrier, Mutex};
use std::thread;
use std::time::{Duration, Instant};
use thread_local::ThreadLocal;

/// How many streams one thread takes in turn, with a *keep* to match.
pub const STREAM_COUNTS: [usize; 2] = [33, 640];

/// The only caller of `step`, so that every contender, short or long, is inlined into its loop.
#[inline(never)]
fn repeat(step: &mut impl FnMut(), count: u64) {
    for _ in 0..count {
        step();
    }
}

/// Adds a benchmark on 1 and on 2 threads, each of which makes its own step with `start`.
fn add<F: FnMut()>(suite: &mut Suite, name: &str, start: impl Fn() -> F + Sync) {
    for (threads, suffix) in [(1, ""), (2, "_2_threads")] {
        suite.add(&format!("{name}{suffix}"), |count| {
            let together = Barrier::new(threads);
            let timed = || {
                let mut step = start();
                repeat(&mut step, 1);
                together.wait();
                let begin = Instant::now();
                repeat(&mut step, count);
                begin.elapsed()
            };
            thread::scope(|scope| {
                let running: Vec<_> = (0..threads).map(|_| scope.spawn(timed)).collect();
                running.into_iter().map(|thread| thread.join().unwrap()).sum::<Duration>()
                    / threads as u32
            })
        });
    }
}

pub fn run(suite: &mut Suite) {
    for (name, pools) in [("warm_lease", 1), ("warm_lease_1000_pools", 1_000)] {
        let table = Table::new();
        let contexts: Vec<_> = (0..pools).map(|address| open(&table, address)).collect();
        add(suite, name, || {
            let stream = Stream::default();
            // The thread has used every pool, so it has cached a slot of each.
            contexts.iter().for_each(|context| drop(context.lease::<Library>(&(), &stream)));
            let context = &contexts[0];
            move || {
                let lease = black_box(context).lease::<Library>(&(), black_box(&stream)).unwrap();
                black_box(lease.handle());
            }
        });
        table.shutdown().unwrap();
    }

    for count in STREAM_COUNTS {
        let table = Table::new();
        let context = open(&table, 0);
        context.configure::<Library>(Policy::pooled().keep(count)).unwrap();
        let streams: Vec<_> = (0..count).map(|_| Stream::default()).collect();
        let timed = |leases| {
            let mut turns = streams.iter().cycle();
            let mut step = || {
                let stream = black_box(turns.next().unwrap());
                black_box(black_box(&context).lease::<Library>(&(), stream).unwrap().handle());
            };
            repeat(&mut step, 2 * count as u64);
            let begin = Instant::now();
            repeat(&mut step, leases);
            begin.elapsed()
        };
        // On a new thread like the others, so that no earlier benchmark has filled its cache.
        suite.add(&format!("lease_over_{count}_streams"), |leases| {
            thread::scope(|scope| scope.spawn(|| timed(leases)).join().unwrap())
        });
        table.shutdown().unwrap();
    }

    let map = &Mutex::new(HashMap::new());
    add(suite, "mutex_map", || {
        let key = (thread::current().id(), 0_usize);
        move || _ = black_box(*map.lock().unwrap().entry(black_box(key)).or_insert(0_usize))
    });

    let queue = &ArrayQueue::new(16);
    add(suite, "array_queue", || || queue.push(black_box(queue.pop().unwrap_or(0_usize))).unwrap());

    let local = &ThreadLocal::<CachePadded<RefCell<usize>>>::new();
    add(suite, "thread_local_crate", || {
        || _ = black_box(&mut *black_box(local).get_or_default().borrow_mut())
    });
}
