//! `request` in each of its forms, `trim_of`, and the counts of waits, rebinds and the peak.

use crate::harness::cases;
use crate::support::driver::new_context;
use crate::support::keyed::Keyed;
use crate::support::twin::Twin;
use crate::support::work::{Product, RawSum, bound_stream};
use crate::support::{
    configured, device, fates, lease_until_refused, on_thread, streams, wait_until,
};
use leasehold::cuda::{self, Context, Cublas};
use leasehold::cudarc::cublas::sys::cublasPointerMode_t;
use leasehold::{Error, Policy, Result};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

cases! {
    AnyDriver:
        a_requested_lease_borrows_its_stream,
        every_form_refuses_times_out_and_waits,
        a_zero_timeout_creates_up_to_twice_keep,
        a_waiter_that_times_out_leaves_the_middle_of_the_queue,
        every_form_warms_up,
        a_request_keeps_no_context_alive,
        trim_of_spares_other_libraries_and_leased_handles,
        stats_count_rebinds_and_the_peak;
}

/// Fault: the lease clones the stream's `Arc`, or lacks something that an owning lease has.
fn a_requested_lease_borrows_its_stream() {
    let (cuda, stream) = device();
    let (gpu, mut product) = (Context::of(&cuda).unwrap(), Product::new(&stream, 0));
    let owners = Arc::strong_count(&stream);
    let blas = cuda::request::<Cublas>(&stream).lease().unwrap();
    assert_eq!(Arc::strong_count(&stream), owners);
    assert_eq!([blas.stream().cu_stream(), bound_stream(&blas)], [stream.cu_stream(); 2]);
    product.launch(&blas).unwrap();
    product.check();
    blas.set_pointer_mode(cublasPointerMode_t::CUBLAS_POINTER_MODE_DEVICE).unwrap();
    drop(blas);

    let blas = gpu.request::<Cublas>(&stream).lease().unwrap();
    assert_eq!(blas.get_pointer_mode(), Ok(cublasPointerMode_t::CUBLAS_POINTER_MODE_HOST));
    assert_eq!(gpu.stats().created, 1);
    let foreign = new_context(0).default_stream();
    assert_eq!(gpu.request::<Cublas>(&foreign).lease().err(), Some(Error::WrongContext));
}

/// Leases with a timeout or none, and calls its second argument during the lease.
type Form<'a> = &'a (dyn Fn(Option<Duration>, &mut dyn FnMut()) -> Result<()> + Sync);

/// Puts a form of request through each outcome that a pool with a cap of one can give.
fn meet_the_cap(gpu: &Context, form: Form) {
    const SHORT: Duration = Duration::from_millis(20);
    let attempt = |timeout| form(timeout, &mut || ());
    let is_refused = || {
        assert!(matches!(attempt(Some(Duration::ZERO)), Err(Error::Exhausted { .. })));
        let start = Instant::now();
        assert!(matches!(attempt(Some(SHORT)), Err(Error::Exhausted { .. })));
        assert!(start.elapsed() >= SHORT);
    };
    let mut while_held = || {
        on_thread(is_refused);
        // The holder itself may wait too, but not without a limit.
        is_refused();
        assert_eq!(attempt(None), Err(Error::WouldDeadlock));
    };
    form(Some(Duration::ZERO), &mut while_held).unwrap();

    for timeout in [None, Some(Duration::from_secs(60)), Some(Duration::MAX)] {
        thread::scope(|scope| {
            let (waits, mut waiter) = (gpu.stats().waits, None);
            let mut start_waiter = || {
                waiter = Some(scope.spawn(move || attempt(timeout)));
                wait_until(|| gpu.stats().waits > waits);
            };
            form(None, &mut start_waiter).unwrap();
            assert_eq!(waiter.unwrap().join().unwrap(), Ok(()));
        });
    }
}

/// Fault: an option is dropped in one combination of key, stream and timeout.
fn every_form_refuses_times_out_and_waits() {
    let (cuda, stream) = device();
    let gpu = configured(&cuda, Policy::shared());
    gpu.configure::<Keyed>(Policy::shared()).unwrap();
    macro_rules! check {
        ($request:expr) => {
            meet_the_cap(&gpu, &|timeout, during| {
                let lease = match timeout {
                    Some(timeout) => $request.timeout(timeout).lease(),
                    None => $request.lease(),
                }?;
                assert_eq!(bound_stream(&lease), stream.cu_stream());
                during();
                Ok(())
            })
        };
    }
    // SAFETY: the stream is of this context, and outlives the leases.
    let raw = || unsafe { gpu.request_raw::<Cublas>(stream.cu_stream()) };
    // SAFETY: as above.
    let raw_keyed = || unsafe { gpu.request_raw::<Keyed>(stream.cu_stream()) };
    check!(cuda::request::<Cublas>(&stream));
    check!(gpu.request::<Cublas>(&stream));
    check!(raw());
    check!(cuda::request::<Keyed>(&stream).key(&1));
    check!(gpu.request::<Keyed>(&stream).key(&2));
    check!(raw_keyed().key(&3));
    assert_eq!([gpu.stats_of::<Cublas>().created, gpu.stats_of::<Keyed>().created], [1, 3]);
}

/// Fault: a request that may not wait is queued, or is refused too soon, or never.
fn a_zero_timeout_creates_up_to_twice_keep() {
    let (cuda, stream) = device();
    let gpu = configured(&cuda, Policy::pooled().keep(2));
    assert_eq!(lease_until_refused(&gpu, &stream), 4);
    assert_eq!((gpu.stats().created, gpu.stats().waits), (4, 0));
}

/// Fault: a waiter that has left keeps its turn, so those behind it are never served.
fn a_waiter_that_times_out_leaves_the_middle_of_the_queue() {
    let (cuda, stream) = device();
    let (gpu, served) = (configured(&cuda, Policy::shared()), Mutex::new(Vec::new()));
    let wait = |millis: u64| {
        let request = gpu.request::<Cublas>(&stream).timeout(Duration::from_millis(millis));
        request.lease().map(|_lease| served.lock().unwrap().push(millis))
    };
    let held = leasehold::cublas(&stream).unwrap();
    thread::scope(|scope| {
        let [first, middle, last] = [30_000, 200, 20_000].map(|millis| {
            let (waits, waiter) = (gpu.stats().waits, scope.spawn(move || wait(millis)));
            wait_until(|| gpu.stats().waits > waits);
            waiter
        });
        assert!(matches!(middle.join().unwrap(), Err(Error::Exhausted { .. })));
        drop(held);
        assert_eq!([first, last].map(|waiter| waiter.join().unwrap()), [Ok(()), Ok(())]);
    });
    assert_eq!((served.into_inner().unwrap(), gpu.stats().waits), (vec![30_000, 20_000], 3));
}

/// Fault: a keyed or raw warm-up fills another pool than the one that the lease then uses.
fn every_form_warms_up() {
    let (cuda, stream) = device();
    let (gpu, sum) = (Context::of(&cuda).unwrap(), RawSum::new());
    gpu.configure::<Keyed>(Policy::pooled().cap(2)).unwrap();
    macro_rules! check {
        ($request:expr) => {{
            let created = gpu.stats().created;
            (0..2).for_each(|_| $request.warm_up(2).unwrap());
            assert_eq!((gpu.stats().created - created, gpu.stats().idle), (2, 2));
            for lease in [(); 2].map(|()| $request.timeout(Duration::ZERO).lease().unwrap()) {
                sum.compute(&lease);
            }
            assert_eq!((gpu.stats().created - created, gpu.trim()), (2, 2));
        }};
    }
    // SAFETY: the stream is of this context, and outlives the leases.
    let raw = || unsafe { gpu.request_raw::<Cublas>(stream.cu_stream()) };
    // SAFETY: as above.
    let raw_keyed = || unsafe { gpu.request_raw::<Keyed>(stream.cu_stream()) };
    check!(cuda::request::<Cublas>(&stream));
    check!(gpu.request::<Cublas>(&stream));
    check!(raw());
    check!(cuda::request::<Keyed>(&stream).key(&1));
    check!(gpu.request::<Keyed>(&stream).key(&2));
    check!(raw_keyed().key(&3));
    let beyond = gpu.request::<Keyed>(&stream).key(&4).warm_up(3);
    assert_eq!(beyond, Err(Error::BeyondCap { requested: 3, cap: 2 }));
}

/// Fault: `cuda::request` names the context, and so keeps it until a close.
fn a_request_keeps_no_context_alive() {
    let cuda = new_context(0);
    let (watched, stream) = (Arc::downgrade(&cuda), cuda.new_stream().unwrap());
    cuda::request::<Cublas>(&stream).warm_up(1).unwrap();
    RawSum::new().compute(&cuda::request::<Keyed>(&stream).key(&1).lease().unwrap());
    drop((stream, cuda));
    assert_eq!(watched.strong_count(), 0);
}

/// Fault: it trims every library, only one key, or a handle that is in use.
fn trim_of_spares_other_libraries_and_leased_handles() {
    let (cuda, stream) = device();
    let (gpu, sum) = (Context::of(&cuda).unwrap(), RawSum::new());
    gpu.warm_up::<Cublas>(&stream, 2).unwrap();
    (1..=3).for_each(|key| gpu.request::<Keyed>(&stream).key(&key).warm_up(1).unwrap());
    let held = gpu.lease_keyed::<Keyed>(&1, &stream).unwrap();
    assert_eq!([gpu.trim_of::<Twin>(), gpu.trim_of::<Keyed>(), gpu.trim_of::<Keyed>()], [0, 2, 0]);
    sum.compute(&held);
    assert_eq!(fates(gpu.stats_of::<Cublas>()), (2, 0, 0));
    assert_eq!((gpu.trim_of::<Cublas>(), fates(gpu.stats())), (2, (5, 4, 0)));
}

/// Fault: a warm lease counts as a rebind, or the peak follows the present count down.
fn stats_count_rebinds_and_the_peak() {
    let (cuda, stream) = device();
    let gpu = configured(&cuda, Policy::pooled().keep(1));
    let pair = streams(&cuda, 2);
    drop(leasehold::cublas(&pair[0]).unwrap());
    let first = gpu.stats().rebinds;
    for (index, rebinds) in [(0, 0), (1, 1), (1, 1), (0, 2)] {
        drop(leasehold::cublas(&pair[index]).unwrap());
        assert_eq!((gpu.stats().rebinds - first, gpu.stats().peak), (rebinds, 1));
    }
    drop([(); 3].map(|()| leasehold::cublas(&stream).unwrap()));
    assert_eq!(gpu.trim(), 3);
    drop(leasehold::cublas(&stream).unwrap());
    let stats = gpu.stats();
    assert_eq!((stats.peak, stats.waits, stats.evictions), (3, 0, 0));
    assert_eq!([gpu.stats_of::<Cublas>().peak, gpu.stats_of::<Twin>().peak], [3, 0]);
}
