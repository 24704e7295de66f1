//! The controls that steer calls.

use std::ffi::c_char;
use std::thread;
use std::time::{Duration, Instant};

use cudarc::cublas::CudaBlas;
use cudarc::driver::CudaContext;

use crate::support::*;

#[test]
fn failures_run_out() {
    passes(|| {
        let stream = stream();
        let create = c"cublasCreate".as_ptr();
        call!("test_driver_fail", create => *const c_char, 2 => u64, 14 => i32; ());
        let tries = [(); 3].map(|()| CudaBlas::new(stream.clone()).map_err(|error| error.0 as i32));
        assert_eq!(
            tries.each_ref().map(|tried| tried.as_ref().err()),
            [Some(&14), Some(&14), None]
        );
        assert_eq!(
            [c"cublasCreate", c"cublasCreate_v2", c"live_handles", c"library_calls"].map(counter),
            [3, 3, 1, 4]
        );
    });
}

#[test]
fn a_blocked_call_holds_up_no_other() {
    passes(|| {
        let stream = stream();
        thread::scope(|scope| {
            block(c"cublasCreate", || scope.spawn(|| drop(blas(&stream))));
            drop(blas(&stream));
            assert_eq!(counter(c"cublasDestroy"), 1);
            call!("test_driver_release", c"cublasCreate".as_ptr() => *const c_char; ());
        });
        assert_eq!(counter(c"cublasDestroy"), 2);
    });
}

#[test]
fn delays_and_a_busy_context_hold_up_destroy() {
    passes(|| {
        let stream = stream();
        let waits = |arm: &dyn Fn()| {
            let start = Instant::now();
            arm();
            drop(blas(&stream));
            start.elapsed() >= Duration::from_millis(50)
        };
        assert!(waits(&|| assert_eq!(
            call!("test_driver_occupy", 0 => usize, 50_000 => u64; i32),
            0
        )));
        let destroy = c"cublasDestroy".as_ptr();
        assert!(waits(&|| call!("test_driver_delay", destroy => _, 50_000 => u64; ())));
    });
}

#[test]
fn a_sticky_error_stays_in_its_context() {
    passes(|| {
        let (stream, handle, mut squares) = setup();
        call!("test_driver_set_sticky", 0 => usize, 700 => i32; i32);
        assert_eq!(stream.synchronize().unwrap_err().0 as i32, 700);
        assert!(squares.run(&handle).is_err());
        assert_eq!(destroy(*handle.handle()), 13);
        std::mem::forget(handle);
        let other = CudaContext::new(1).unwrap().default_stream();
        Squares::new(&other, &[1.0]).run(&blas(&other)).unwrap();
    });
}

#[test]
fn a_create_starves_until_launches_pause() {
    passes(|| {
        // Far longer than the scheduler keeps the launching thread waiting.
        const PAUSE: Duration = Duration::from_millis(300);
        let (stream, handle, mut squares) = setup();
        call!("test_driver_starve_creates", PAUSE.as_micros() as u64 => u64; ());
        squares.run(&handle).unwrap();
        thread::scope(|scope| {
            let (start, creator) = (Instant::now(), scope.spawn(|| blas(&stream)));
            while start.elapsed() < 2 * PAUSE {
                squares.run(&handle).unwrap();
            }
            assert_eq!([c"cublasCreate", c"live_handles"].map(counter), [2, 1]);
            let _second = creator.join().unwrap();
            assert_eq!(counter(c"live_handles"), 2);
        });
    });
}

#[test]
fn a_hook_runs_once_before_the_chosen_call() {
    use std::sync::Mutex;
    static SEEN: Mutex<Vec<u64>> = Mutex::new(Vec::new());
    extern "C" fn hook() {
        SEEN.lock().unwrap().push(counter(c"cuInit"));
    }
    passes(|| {
        call!("test_driver_before_call", 3 => u64, hook => extern "C" fn(); ());
        for _ in 0..5 {
            call!("cuInit", 0 => u32; i32);
        }
        assert_eq!(*SEEN.lock().unwrap(), [2]);
    });
}
