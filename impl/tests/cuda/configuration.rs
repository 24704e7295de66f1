//! A configuration reaches pools that are in use, and changes only what it sets.

use crate::defaults::{capped, room};
use crate::harness::cases;
use crate::setup::modes;
use crate::support::device;
use leasehold::cuda::{self, Config, Context, Cublas, Pool, Request};
use leasehold::cudarc::cublas::sys::cublasAtomicsMode_t::*;
use leasehold::cudarc::cublas::sys::cublasMath_t::*;
use leasehold::cudarc::cublas::sys::{self, cublasHandle_t};
use leasehold::cudarc::driver::CudaStream;
use leasehold::{Error, Policy, Result, Stats};
use std::sync::Arc;

cases! {
    AnyDriver:
        the_next_lease_has_a_late_setting,
        a_setting_waits_for_the_lease_that_is_out,
        tf32_and_a_cap_both_hold_in_either_order,
        a_default_and_a_contexts_choice_both_hold,
        each_setting_counts_separately_and_can_be_undone,
        a_cap_can_be_lowered_and_raised,
        only_per_thread_is_fixed,
        a_pool_and_the_process_do_not_reach_each_other;
}

/// One of the three ways to configure, and a stream to lease on.
struct Scope {
    way: Way,
    stream: Arc<CudaStream>,
}

enum Way {
    Default,
    Context(Context),
    Pool(Pool<Cublas>),
}

impl Scope {
    fn configure(&self, config: Config<Cublas>) -> Result<()> {
        match &self.way {
            Way::Default => cuda::set_default(config),
            Way::Context(gpu) => gpu.configure_with(config),
            Way::Pool(pool) => pool.configure(config),
        }
    }

    fn request(&self) -> Request<'_, Cublas, &Arc<CudaStream>> {
        match &self.way {
            Way::Pool(pool) => pool.request(&self.stream),
            _ => cuda::request(&self.stream),
        }
    }

    /// It leaves the handle clean, so that only a change of configuration has a setup run again.
    fn read<R>(&self, getter: fn(&cublasHandle_t) -> R) -> R {
        self.request().call_keeping_settings(getter).unwrap()
    }

    fn room(&self) -> usize {
        room(|| self.request())
    }

    fn stats(&self) -> Stats {
        Context::of(self.stream.context()).unwrap().stats()
    }
}

/// Runs `case` in each way, on pools with no handle and no settings. A default lasts, so it comes last.
fn in_each_way(case: impl Fn(&Scope)) {
    let (cuda, stream) = device();
    let ways: [&dyn Fn() -> Way; 3] = [
        &|| Way::Pool(Pool::new(Config::new()).unwrap()),
        &|| Way::Context(Context::of(&cuda).unwrap()),
        &|| Way::Default,
    ];
    for way in ways {
        case(&Scope { way: way(), stream: stream.clone() });
        Context::of(&cuda).unwrap().close().unwrap();
    }
}

pub fn tf32() -> Config<Cublas> {
    Config::new().math_mode(CUBLAS_TF32_TENSOR_OP_MATH)
}

pub fn has_tf32(handle: &cublasHandle_t) -> bool {
    modes(handle).0 == CUBLAS_TF32_TENSOR_OP_MATH
}

/// Fault: the call returns `Ok` and does nothing.
fn the_next_lease_has_a_late_setting() {
    in_each_way(|scope| {
        assert!(!scope.read(has_tf32));
        scope.configure(tf32()).unwrap();
        assert!(scope.read(has_tf32));
        assert_eq!(scope.request().with_cudarc(|blas| has_tf32(blas.handle())), Ok(true));
        scope.configure(capped(2)).unwrap();
        assert_eq!((scope.room(), scope.stats().created), (2, 2));
    });
}

/// Fault: a handle changes under its holder, or misses a change that came while it was leased.
fn a_setting_waits_for_the_lease_that_is_out() {
    in_each_way(|scope| {
        let blas = scope.request().lease().unwrap();
        scope.configure(tf32()).unwrap();
        assert_eq!(blas.call_keeping_settings(has_tf32), Ok(false));
        drop(blas);
        assert_eq!((scope.read(has_tf32), scope.stats().created), (true, 1));
    });
}

/// Fault: the second component's `Config` silently undoes the first's.
fn tf32_and_a_cap_both_hold_in_either_order() {
    in_each_way(|scope| {
        for (cap, tf32_first) in [(2, true), (3, false)] {
            let mut configs = [tf32(), capped(cap)];
            configs.rotate_left(usize::from(!tf32_first));
            configs.into_iter().for_each(|config| scope.configure(config).unwrap());
            assert_eq!((scope.read(has_tf32), scope.room()), (true, cap));
            scope.configure(Config::new().math_mode(CUBLAS_DEFAULT_MATH)).unwrap();
            assert_eq!((scope.read(has_tf32), scope.room()), (false, cap));
        }
    });
}

/// Fault: a context that has any setting of its own loses all of the default.
fn a_default_and_a_contexts_choice_both_hold() {
    let scope = Scope { way: Way::Default, stream: device().1 };
    let gpu = || Context::of(scope.stream.context()).unwrap();
    gpu().configure_with(capped(2)).unwrap();
    cuda::set_default(tf32()).unwrap();
    assert_eq!((scope.read(has_tf32), scope.room()), (true, 2));
    gpu().close().unwrap();
    gpu().configure_with(capped(3)).unwrap();
    assert_eq!((scope.read(has_tf32), scope.room()), (true, 3));
}

fn settings(handle: &cublasHandle_t) -> (bool, bool, i32) {
    let mut target = 0;
    // SAFETY: the handle is leased, and `target` is writable.
    unsafe { sys::cublasGetSmCountTarget(*handle, &raw mut target) }.result().unwrap();
    (has_tf32(handle), modes(handle).1 == CUBLAS_ATOMICS_ALLOWED, target)
}

/// Fault: the ready-made settings and a user's setup share one place, or pile up for ever.
fn each_setting_counts_separately_and_can_be_undone() {
    let new = Config::<Cublas>::new;
    // SAFETY: a setup is given a live handle that nobody else uses.
    let target = |&handle: &_| Ok(unsafe { sys::cublasSetSmCountTarget(handle, 8) }.result()?);
    in_each_way(|scope| {
        for (change, expected) in [
            (tf32(), (true, false, 0)),
            (new().setup(target), (true, false, 8)),
            (new().atomics_mode(CUBLAS_ATOMICS_ALLOWED), (true, true, 8)),
            (new(), (true, true, 8)),
            (new().math_mode(CUBLAS_DEFAULT_MATH), (false, true, 8)),
            (new().setup(|_| Ok(())), (false, true, 0)),
            (new().atomics_mode(CUBLAS_ATOMICS_NOT_ALLOWED), (false, false, 0)),
        ] {
            scope.configure(change).unwrap();
            assert_eq!(scope.read(settings), expected);
        }
    });
}

/// Fault: the change is refused, the handles beyond a lower cap are still leased, or they are destroyed unasked.
fn a_cap_can_be_lowered_and_raised() {
    in_each_way(|scope| {
        for (cap, handles) in [(4, 4), (2, 4), (8, 8)] {
            scope.configure(capped(cap)).unwrap();
            assert_eq!(scope.room(), cap);
            assert_eq!((scope.stats().created, scope.stats().destroyed), (handles, 0));
        }
    });
}

/// Fault: the change succeeds and does nothing, or the rest of a refused `Config` takes effect.
fn only_per_thread_is_fixed() {
    in_each_way(|scope| {
        drop(scope.request().lease().unwrap());
        let refused = scope.configure(tf32().policy(Policy::per_thread()));
        assert_eq!(refused, Err(Error::PolicyFixed { library: "cuBLAS" }));
        scope.configure(Config::new().policy(Policy::shared())).unwrap();
        assert_eq!((scope.read(has_tf32), scope.room()), (false, 1));
    });
}

/// Fault: one model's TF32 reaches every library in the process, or the process's reaches the model.
fn a_pool_and_the_process_do_not_reach_each_other() {
    let stream = device().1;
    let scope = |way| Scope { way, stream: stream.clone() };
    let pool = |config| scope(Way::Pool(Pool::new(config).unwrap()));
    let (process, with_tf32, older) = (scope(Way::Default), pool(tf32()), pool(capped(3)));
    assert_eq!([&process, &with_tf32, &older].map(|it| it.read(has_tf32)), [false, true, false]);

    cuda::set_default(tf32()).unwrap();
    Context::of(stream.context()).unwrap().configure_with(capped(1)).unwrap();
    let newer = pool(capped(2));
    let found = [&process, &older, &newer].map(|it| (it.read(has_tf32), it.room()));
    assert_eq!(found, [(true, 1), (false, 3), (false, 2)]);
}
