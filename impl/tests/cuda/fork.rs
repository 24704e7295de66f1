//! `fork`, before and after the first use.

use crate::harness::{cases, on_gpu};
use crate::support::controls::Controls;
use crate::support::work::Product;
use crate::support::{configured, device, on_threads};
use leasehold::cuda::{Context, Cublas};
use leasehold::{Error, Policy};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

cases! {
    AnyDriver: a_child_is_refused_and_the_parent_goes_on, a_fork_before_first_use_is_fine;
}

/// Runs `child` in a fork, which then exits as any program does. A hang ends in `SIGALRM`.
#[track_caller]
pub fn in_fork(child: impl FnOnce()) {
    let mut status = 0;
    // SAFETY: the child uses the allocator, which libc keeps usable, and the code under test.
    unsafe {
        let pid = libc::fork();
        if pid == 0 {
            libc::alarm(30);
            child();
            libc::exit(0);
        }
        assert_eq!(libc::waitpid(pid, &raw mut status, 0), pid);
    }
    assert_eq!(status, 0, "the child ended with {}", ExitStatus::from_raw(status));
}

/// Ends the child after its thread-local destructors, and before the parent's exit handlers.
extern "C" fn leave_without_vendor_calls() {
    assert_eq!(Controls::find().map_or(0, |controls| controls.counter("forked_calls")), 0);
    // SAFETY: it has no precondition.
    unsafe { libc::_exit(0) }
}

/// Fault: the child waits for a lock whose holder it lacks, or destroys its parent's handles.
fn a_child_is_refused_and_the_parent_goes_on() {
    let (cuda, stream) = device();
    let (gpu, mut product) = (configured(&cuda, Policy::per_thread()), Product::new(&stream, 0));
    leasehold::guard_exit().unwrap();
    product.compute();
    // Found now, so that the child need not load anything.
    Controls::find();
    let (forks, stop) = (if on_gpu() { 10 } else { 200 }, AtomicBool::new(false));
    let churn = |_| {
        // Relaxed: the flag publishes nothing.
        while !stop.load(Relaxed) {
            drop(leasehold::cublas(&stream).unwrap());
            Context::of(&cuda).unwrap().trim();
        }
    };
    on_threads(1, churn, || {
        for round in 0..forks {
            let held = (round % 2 == 0).then(|| leasehold::cublas(&stream).unwrap());
            in_fork(|| {
                // SAFETY: the handler is part of the program.
                unsafe { libc::atexit(leave_without_vendor_calls) };
                let error = leasehold::cublas(&stream).unwrap_err();
                assert!(error == Error::Forked && error.to_string().contains("fork"), "{error}");
                if let Some(blas) = held {
                    assert_eq!(blas.call(|_| ()), Err(Error::Forked));
                    assert!(product.launch(&blas).is_err());
                }
                let refusals = [
                    Context::primary(0).err(),
                    gpu.lease::<Cublas>(&stream).err(),
                    gpu.warm_up::<Cublas>(&stream, 1).err(),
                    gpu.close().err(),
                    gpu.close_timeout(Duration::from_secs(60)).err(),
                    gpu.stats().last_error,
                    leasehold::shutdown().err(),
                    leasehold::guard_exit().err(),
                ];
                assert_eq!(refusals, [const { Some(Error::Forked) }; 8]);
                assert_eq!(gpu.trim(), 0);
                gpu.abandon();
            });
        }
        stop.store(true, Relaxed);
    });
    product.compute();
    gpu.close().unwrap();
    let stats = gpu.stats();
    println!("{forks} forks, beside {} creates and destroys in the parent", stats.created);
    assert!(stats.created > 1 && stats.created == stats.destroyed, "{stats:?}");
}

/// Fault: a server that forks its workers first finds Leasehold refusing them.
fn a_fork_before_first_use_is_fine() {
    let compute = || Product::new(&device().1, 0).compute();
    in_fork(compute);
    compute();
}
