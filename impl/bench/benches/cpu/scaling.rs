//! Thread exit, cold leases and close, among 100 and among 1,000 threads or contexts.

use crate::{Library, Stream, Suite, open};
use leasehold_model::{Context, Policy, Table};
use std::cell::Cell;
use std::sync::{Barrier, mpsc};
use std::thread;
use std::time::{Duration, Instant};

fn timed(work: impl FnOnce()) -> Duration {
    let begin = Instant::now();
    work();
    begin.elapsed()
}

fn touch(context: &Context<()>, stream: &Stream) {
    drop(context.lease::<Library>(&(), stream).unwrap());
}

fn per_thread(table: &Table<()>, address: usize) -> Context<()> {
    let context = open(table, address);
    context.configure::<Library>(Policy::per_thread()).unwrap();
    context
}

/// Runs `work` while `count` sleeping threads each have what `hold` gave them.
fn among<T, R>(count: usize, hold: impl Fn() -> T + Sync, work: impl FnOnce() -> R) -> R {
    let (done, (ready, readied)) = (Barrier::new(count + 1), mpsc::channel());
    thread::scope(|scope| {
        let sleeper = || {
            let _held = hold();
            ready.send(()).unwrap();
            done.wait();
        };
        let threads: Vec<_> = (0..count).map(|_| scope.spawn(sleeper)).collect();
        // Not a barrier, which would wake them all just as `work` begins.
        readied.iter().take(count).for_each(drop);
        let result = work();
        done.wait();
        threads.into_iter().for_each(|thread| thread.join().unwrap());
        result
    })
}

/// How long `life` took on a new thread, and how long the core's exit hook then took.
fn new_thread(life: impl FnOnce() + Send) -> (Duration, Duration) {
    struct Stamp(mpsc::Sender<Instant>);
    impl Drop for Stamp {
        fn drop(&mut self) {
            self.0.send(Instant::now()).unwrap();
        }
    }
    // Destructors run newest first, so these two bracket the core's.
    thread_local! {
        static LAST: Cell<Option<Stamp>> = const { Cell::new(None) };
        static FIRST: Cell<Option<Stamp>> = const { Cell::new(None) };
    }
    let (sender, stamps) = mpsc::channel();
    // The first send allocates.
    drop(Stamp(sender.clone()));
    let bracketed = move || {
        LAST.set(Some(Stamp(sender.clone())));
        let lived = timed(life);
        FIRST.set(Some(Stamp(sender)));
        lived
    };
    let lived = thread::scope(|scope| scope.spawn(bracketed).join().unwrap());
    let stamps: Vec<Instant> = stamps.iter().collect();
    (lived, stamps[2] - stamps[1])
}

pub fn run(suite: &mut Suite) {
    let stream = &Stream::default();
    for size in [100, 1_000] {
        let mut add = |name: &str, once: &mut dyn FnMut() -> Duration| {
            suite.add(&name.replace('N', &size.to_string()), |count| {
                (0..count).map(|_| once()).sum()
            });
        };
        let table = Table::new();

        let context = per_thread(&table, size);
        among(
            size,
            || touch(&context, stream),
            || {
                add("cold_lease_among_N_threads", &mut || new_thread(|| touch(&context, stream)).0);
                add("exit_among_N_threads", &mut || new_thread(|| touch(&context, stream)).1);
            },
        );
        context.close().unwrap();

        let context = open(&table, size);
        among(
            size,
            || context.lease::<Library>(&(), stream).unwrap(),
            || {
                add("cold_lease_among_N_busy_leases", &mut || {
                    new_thread(|| touch(&context, stream)).0
                });
            },
        );
        context.close().unwrap();

        add("close_with_N_threads", &mut || {
            let context = per_thread(&table, size);
            among(size, || touch(&context, stream), || timed(|| context.close().unwrap()))
        });

        let contexts: Vec<_> = (0..size).map(|address| per_thread(&table, address)).collect();
        let touch_all = || contexts.iter().for_each(|context| touch(context, stream));
        add("exit_owning_N_contexts", &mut || new_thread(touch_all).1);
        // A new thread has nothing cached, so each of its leases is cold.
        let pooled: Vec<_> = (0..size).map(|address| open(&table, size + 1 + address)).collect();
        pooled.iter().for_each(|context| touch(context, stream));
        add("cold_lease_among_N_contexts", &mut || {
            let open_and_touch = |address| touch(&open(&table, size + 1 + address), stream);
            new_thread(|| (0..size).for_each(open_and_touch)).0 / size as u32
        });
        add("close_among_N_contexts", &mut || {
            let context = open(&table, size);
            touch(&context, stream);
            timed(|| context.close().unwrap())
        });
        table.shutdown().unwrap();
    }
}
