//! The drop of a `Pool`, before and after everything else that ends a handle. The test driver aborts at a
//! second destroy, and at one in a dead context or among the exit handlers.

use super::{compute, plain};
use crate::capture::capture;
use crate::configuration::{has_tf32, tf32};
use crate::fork::in_fork;
use crate::harness::cases;
use crate::support::children::{assert_all_clean, runs, seed};
use crate::support::controls::Controls;
use crate::support::driver::{new_context, reset};
use crate::support::fft::Cufft;
use crate::support::impulse::{Impulse, size};
use crate::support::work::Product;
use crate::support::{POLICIES, device, fates, jitter, on_threads, untracked_device, wait_until};
use leasehold::Error;
use leasehold::cuda::{Config, Context, Cublas, Pool};
use std::sync::{Barrier, Mutex, mpsc};
use std::thread;

cases! {
    AnyDriver:
        after_a_close,
        after_a_reset,
        after_its_context_has_been_dropped,
        after_a_shutdown,
        with_a_lease_out,
        beside_a_close_and_the_ends_of_its_threads,
        with_a_handle_that_a_graph_needs,
        in_a_forked_child,
        during_the_exit;
    Parent: exit_beside_pools;
}

/// Fault: a close misses the pool's handles, the pool is dead afterwards, or its drop destroys them again.
fn after_a_close() {
    let (cuda, stream) = device();
    let pool = Pool::new(tf32()).unwrap();
    for _ in 0..2 {
        let gpu = Context::of(&cuda).unwrap();
        assert_eq!(pool.request(&stream).call_keeping_settings(has_tf32), Ok(true));
        gpu.close().unwrap();
        assert_eq!((fates(gpu.stats()), pool.stats().idle), ((1, 1, 0), 0));
    }
    drop(pool);
    assert!(Controls::find().is_none_or(|controls| controls.counter("cublasDestroy") == 2));
}

/// Fault: the drop, which is the first to meet the reset, destroys a handle of the old context and crashes.
fn after_a_reset() {
    let (cuda, dropped, kept) = (untracked_device(), plain::<Cublas>(), plain());
    let old = Context::of(&cuda).unwrap();
    for pool in [&dropped, &kept] {
        pool.request(&cuda.default_stream()).warm_up(1).unwrap();
    }
    // SAFETY: the default stream is built in, and there is nothing else.
    unsafe { reset(&cuda) };
    let cuda = untracked_device();
    drop(dropped);
    assert_eq!(fates(old.stats()), (2, 0, 2));
    compute(&kept, &mut Product::new(&cuda.default_stream(), 0));
    drop(kept);
    assert_eq!(fates(Context::of(&cuda).unwrap().stats()), (1, 1, 0));
}

/// Fault: the pool keeps a context alive that is not primary, or names it after its end.
fn after_its_context_has_been_dropped() {
    let (pool, stream) = (plain::<Cublas>(), new_context(0).new_stream().unwrap());
    let cuda = std::sync::Arc::downgrade(stream.context());
    pool.request(&stream).with_cudarc(|_| ()).unwrap();
    drop(stream);
    assert_eq!(cuda.strong_count(), 0);
    drop(pool);
    assert!(Controls::find().is_none_or(|controls| controls.counter("cublasDestroy") == 0));
}

/// Fault: a shutdown misses the pool, or the pool goes on as if there had been none.
fn after_a_shutdown() {
    let (cuda, stream) = device();
    let (gpu, pool) = (Context::of(&cuda).unwrap(), plain());
    compute(&pool, &mut Product::new(&stream, 0));
    leasehold::shutdown().unwrap();
    let refusals = [
        pool.request(&stream).lease().err(),
        pool.configure(tf32()).err(),
        Pool::new(tf32()).err(),
    ];
    assert_eq!((refusals, pool.trim()), ([const { Some(Error::ShutDown) }; 3], 0));
    drop(pool);
    assert_eq!(fates(gpu.stats()), (1, 1, 0));
}

/// Fault: the drop waits for the lease, destroys its handle under it, or leaves that for ever.
fn with_a_lease_out() {
    for policy in POLICIES {
        let (cuda, stream) = device();
        let (gpu, mut product) = (Context::of(&cuda).unwrap(), Product::new(&stream, 0));
        for on_another_thread in [false, true] {
            let pool = Pool::new(Config::<Cublas>::new().policy(policy)).unwrap();
            let blas = pool.request(&stream).lease().unwrap();
            if on_another_thread {
                thread::spawn(|| drop(pool)).join().unwrap()
            } else {
                drop(pool)
            }
            product.launch(&blas).unwrap();
            product.check();
            assert_eq!(gpu.stats().created, gpu.stats().destroyed + 1);
            drop(blas);
            assert_eq!(gpu.stats().created, gpu.stats().destroyed);
        }
        gpu.close().unwrap();
    }
}

/// Fault: two of the three destroy one handle, or none does.
fn beside_a_close_and_the_ends_of_its_threads() {
    let (cuda, stream) = device();
    for round in 0..30 {
        let (gpu, all_done) = (Context::of(&cuda).unwrap(), Barrier::new(4));
        let pool = Pool::new(Config::<Cublas>::new().policy(POLICIES[round % 3])).unwrap();
        let clones = Mutex::new(vec![pool; 3]);
        let work = |_| {
            let pool = clones.lock().unwrap().pop().unwrap();
            drop(pool.request(&stream).lease().unwrap());
            all_done.wait();
        };
        on_threads(3, work, || {
            all_done.wait();
            jitter(round as u64, 200);
            gpu.close().unwrap();
        });
        let (created, destroyed, abandoned) = fates(gpu.stats());
        assert!(created > 0 && (destroyed, abandoned) == (created, 0), "{:?}", gpu.stats());
    }
}

/// Fault: the drop frees the work area that the graph uses, or the plan can never be freed afterwards.
fn with_a_handle_that_a_graph_needs() {
    let cuda = untracked_device();
    let (gpu, stream, pool) = (Context::of(&cuda).unwrap(), cuda.new_stream().unwrap(), plain());
    let (impulse, size) = (&mut Impulse::several(&cuda, 1)[0], size());
    let plan = || Pool::<Cufft>::request(&pool, &stream).key(&size).lease().unwrap();
    impulse.launch(&plan());
    impulse.check();
    let graph = capture(&stream, || impulse.launch(&plan())).expect("a spoiled capture");
    drop(plan());
    drop(pool);
    assert_eq!((fates(gpu.stats()), gpu.trim()), ((2, 1, 0), 0));
    graph.0.launch().unwrap();
    impulse.check();

    drop(graph);
    // The driver takes its time to tell that a graph is gone.
    wait_until(|| cuda.synchronize().is_ok() && gpu.trim() == 1);
    assert_eq!(fates(gpu.stats()), (2, 2, 0));
}

/// Fault: the child destroys its parent's handles.
fn in_a_forked_child() {
    let (controls, stream) = (Controls::find(), device().1);
    let (mut pool, mut product) = (Some(plain()), Product::new(&stream, 0));
    compute(pool.as_ref().unwrap(), &mut product);
    in_fork(|| {
        let pool = pool.take().unwrap();
        let refusals = [
            pool.request(&stream).lease().err(),
            pool.configure(tf32()).err(),
            pool.stats().last_error,
            Pool::new(tf32()).err(),
        ];
        assert_eq!((refusals, pool.trim()), ([const { Some(Error::Forked) }; 4], 0));
        drop(pool);
        assert_eq!(controls.map_or(0, |controls| controls.counter("forked_calls")), 0);
        // SAFETY: it has no precondition.
        unsafe { libc::_exit(0) }
    });
    let pool = pool.unwrap();
    compute(&pool, &mut product);
    assert_eq!(fates(pool.stats()), (1, 0, 0));
}

/// Fault: a drop on a worker, or in an exit handler as a static's is, destroys a handle among the vendor's handlers.
fn during_the_exit() {
    let runs = runs("pools::ends::exit_beside_pools", 9);
    assert_all_clean(&runs);
    assert!(runs.iter().all(|run| run.output.contains(DROPPED)));
}

const DROPPED: &str = "the exit handler has dropped its pool";

fn exit_beside_pools() {
    static KEPT: Mutex<Option<Pool<Cublas>>> = Mutex::new(None);
    extern "C" fn drop_it() {
        drop(KEPT.lock().unwrap().take().unwrap());
        println!("{DROPPED}");
    }
    // SAFETY: the handler is part of the program. It runs after those that CUDA registers later.
    unsafe { libc::atexit(drop_it) };
    let (seed, (cuda, stream), (ready, started)) = (seed(), device(), mpsc::channel());
    let config = Config::<Cublas>::new().policy(POLICIES[seed as usize % 3]);
    let kept = Pool::new(config.clone()).unwrap();
    kept.request(&stream).warm_up(1).unwrap();
    *KEPT.lock().unwrap() = Some(kept);
    for _ in 0..3 {
        let (stream, config, ready) = (cuda.new_stream().unwrap(), config.clone(), ready.clone());
        thread::spawn(move || {
            while Pool::new(config.clone()).and_then(|it| it.request(&stream).warm_up(1)).is_ok() {
                let _ = ready.send(());
            }
            // The drop of a stream calls the driver, which no lease guards.
            std::mem::forget(stream);
        });
    }
    started.iter().take(6).for_each(drop);
    jitter(seed, 2_000);
}
