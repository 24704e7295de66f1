//! Process exit and fork.

use std::cell::RefCell;
use std::ptr::null_mut;
use std::sync::{Arc, Mutex};
use std::{process, thread};

use cudarc::cublas::result::create_handle;
use cudarc::driver::CudaStream;

use crate::support::*;

/// Workers hold it around each call, so taking it for good shuts them out.
static GATE: Mutex<()> = Mutex::new(());

extern "C" fn shut_gate() {
    std::mem::forget(GATE.lock());
}

fn at_exit(handler: extern "C" fn()) {
    // SAFETY: the handler is a function of this program.
    assert_eq!(unsafe { libc::atexit(handler) }, 0);
}

/// Repeats `step` on a worker, calls `arm` after a warm-up, and exits while the worker goes on.
fn exit_during(mut step: impl FnMut() + Send + 'static, arm: impl FnOnce()) {
    step();
    arm();
    let (stepped, steps) = std::sync::mpsc::channel();
    thread::spawn(move || {
        loop {
            let open = GATE.lock();
            step();
            drop(open);
            let _ = stepped.send(());
            thread::sleep(std::time::Duration::from_micros(100));
        }
    });
    steps.recv().unwrap();
    process::exit(0);
}

fn gemms() -> impl FnMut() + Send {
    let (_, blas, mut squares) = setup();
    move || squares.run(&blas).unwrap()
}

#[test]
fn call_in_flight() {
    aborts("in flight", || {
        let step = gemms();
        block(c"cublasSgemm", || thread::spawn(step));
        process::exit(0);
    });
}

#[test]
fn call_after_the_handlers() {
    aborts("cublasCreate_v2: called after", || {
        extern "C" fn late() {
            assert_eq!(context_id(null_mut()), Err(4));
            let _ = create_handle();
        }
        at_exit(late);
        stream();
    });
}

#[test]
fn atexit_gate_is_too_late_for_gemms() {
    aborts("exit handlers started", || {
        extern "C" fn gate() {
            // If the driver's handlers came first, give the worker its turn, however slow the machine.
            if context_id(null_mut()) == Err(4) {
                thread::sleep(std::time::Duration::from_secs(5));
            }
            shut_gate();
        }
        exit_during(gemms(), || at_exit(gate));
    });
}

#[test]
fn atexit_gate_is_in_time_for_creates() {
    passes(|| {
        let stream = stream();
        exit_during(move || drop(blas(&stream)), || at_exit(shut_gate));
    });
}

#[test]
fn thread_local_gate_is_in_time() {
    passes(|| {
        struct Gate;
        impl Drop for Gate {
            fn drop(&mut self) {
                shut_gate();
            }
        }
        thread_local!(static ARMED: RefCell<Option<Gate>> = const { RefCell::new(None) });
        exit_during(gemms(), || ARMED.set(Some(Gate)));
    });
}

/// A thread allocates on its per-thread stream and ends, with a thread-local that may wait for that stream.
fn end_a_thread_with_work_queued(waits: bool) {
    struct Waiter(Arc<CudaStream>);
    impl Drop for Waiter {
        fn drop(&mut self) {
            self.0.synchronize().unwrap();
        }
    }
    thread_local!(static WAITER: RefCell<Option<Waiter>> = const { RefCell::new(None) });
    let stream = stream().context().per_thread_stream();
    call!("test_driver_watch_thread_ends"; ());
    let work = move || {
        // It is the thread's oldest thread-local, and so the last to be destroyed.
        WAITER.set(waits.then(|| Waiter(stream.clone())));
        std::mem::forget(stream.alloc_zeros::<f32>(1).unwrap());
    };
    thread::spawn(work).join().unwrap();
}

#[test]
fn thread_end_with_work_queued() {
    aborts("ended with work queued", || end_a_thread_with_work_queued(false));
}

#[test]
fn thread_end_follows_the_thread_local_destructors() {
    passes(|| end_a_thread_with_work_queued(true));
}

#[test]
fn a_stream_is_not_ready_during_a_call_on_it() {
    passes(|| {
        let (busy, blas, mut squares) = setup();
        let idle = stream();
        let query = |it: &CudaStream| call!("cuStreamQuery", it.cu_stream() => _; i32);
        let caller = block(c"cublasSgemm", || thread::spawn(move || squares.run(&blas).unwrap()));
        assert_eq!([query(&busy), query(&idle)], [600, 0]);
        call!("test_driver_release", c"cublasSgemm".as_ptr() => _; ());
        caller.join().unwrap();
        assert_eq!(query(&busy), 0);
    });
}

#[test]
fn forked_child_is_refused() {
    passes(|| {
        let (_stream, blas, _) = setup();
        // SAFETY: the child only calls the driver, and leaves by `_exit`.
        let child = unsafe { libc::fork() };
        if child == 0 {
            let seen = (context_id(null_mut()), destroy(*blas.handle()), counter(c"forked_calls"));
            // SAFETY: ends the child without running the parent's handlers.
            unsafe { libc::_exit((seen != (Err(3), 3, 2)).into()) };
        }
        let mut status = -1;
        // SAFETY: `status` is valid for writes.
        unsafe { libc::waitpid(child, &mut status, 0) };
        assert_eq!((status, counter(c"forked_calls")), (0, 0));
    });
}
