//! A `Pool` of one's own, and what a server does with one: trim it, and export its stats.

pub mod ends;

use crate::configuration::{has_tf32, tf32};
use crate::harness::cases;
use crate::support::controls::Controls;
use crate::support::driver::{Ballast, MIB, assert_no_memory_lost, free_memory, new_context};
use crate::support::keyed::Keyed;
use crate::support::work::{Product, RawSum, SMALL, bound_stream};
use crate::support::{cold_pool, device, fates, on_threads, streams, wait_until};
use leasehold::cuda::{Config, Context, Cublas, Library, Pool};
use leasehold::cudarc::driver::CudaStream;
use leasehold::{Error, Policy};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::time::{Duration, Instant};

cases! {
    AnyDriver:
        two_models_have_their_own_settings_and_memory,
        the_last_clone_destroys_the_handles,
        it_serves_and_configures_every_context,
        it_serves_raw_streams,
        it_serves_a_library_with_keys,
        it_serves_each_built_in_library,
        a_trim_to_one_keeps_a_handle_for_a_full_device,
        stats_give_the_bytes_and_the_time_spent_waiting,
        #[cfg(feature = "cublaslt")]
        its_workspaces_go_with_it;
    TestDriver: making_one_calls_no_driver;
}

/// A `Pool` can stand wherever an `Arc<CudaBlas>` stood, even if its library's handles are not `Send`.
const _: fn() = || {
    fn is_like_an_arc<T: Clone + Send + Sync + UnwindSafe + RefUnwindSafe + 'static>() {}
    is_like_an_arc::<Pool<Cublas>>();
};

fn plain<L: Library>() -> Pool<L> {
    Pool::new(Config::new()).unwrap()
}

#[track_caller]
fn compute(pool: &Pool<Cublas>, product: &mut Product) {
    let stream = product.stream.clone();
    product.launch(&pool.request(&stream).lease().unwrap()).unwrap();
    product.check();
}

/// Fault: one model's TF32 reaches the other, or unloading it frees nothing, or the other's handles.
fn two_models_have_their_own_settings_and_memory() {
    const THREADS: usize = 4;
    let cuda = cold_pool();
    let products = crate::support::work::products(&streams(&cuda, THREADS), THREADS, SMALL);
    let serve = |model: &Pool<Cublas>, is_tf32: bool| {
        let work = |index: usize| {
            let mut product = products[index].lock().unwrap();
            compute(model, &mut product);
            let found = model.request(&product.stream).with_cudarc(|blas| has_tf32(blas.handle()));
            assert_eq!(found, Ok(is_tf32));
        };
        on_threads(THREADS, work, || ());
    };
    // The first use of TF32 loads code of its own.
    serve(&Pool::new(tf32()).unwrap(), true);

    let (empty, exact, fast) = (free_memory(&cuda), plain(), Pool::new(tf32()).unwrap());
    serve(&exact, false);
    let with_one = free_memory(&cuda);
    serve(&fast, true);
    assert!(free_memory(&cuda) + THREADS * 4 * MIB <= with_one);
    drop(fast);
    assert_no_memory_lost(with_one, free_memory(&cuda));
    serve(&exact, false);
    assert_eq!(fates(exact.stats()), (THREADS as u64, 0, 0));
    drop(exact);
    assert_no_memory_lost(empty, free_memory(&cuda));
}

/// Fault: a clone has handles of its own, or its drop destroys those of the others.
fn the_last_clone_destroys_the_handles() {
    let (cuda, stream) = device();
    let (gpu, first, mut product) =
        (Context::of(&cuda).unwrap(), plain(), Product::new(&stream, 0));
    let second = first.clone();
    compute(&first, &mut product);
    drop(first);
    compute(&second, &mut product);
    assert_eq!((fates(second.stats()), gpu.stats_of::<Cublas>().created), ((1, 0, 0), 0));
    drop(second);
    assert_eq!(fates(gpu.stats()), (1, 1, 0));
}

/// Fault: a handle serves the wrong context, or a method reaches only the first.
fn it_serves_and_configures_every_context() {
    let (pool, streams) = (plain(), [device().1, new_context(0).new_stream().unwrap()]);
    let read = |stream| pool.request(stream).call_keeping_settings(has_tf32).unwrap();
    for stream in &streams {
        pool.request(stream).warm_up(2).unwrap();
        compute(&pool, &mut Product::new(stream, 0));
    }
    assert_eq!(streams.each_ref().map(read), [false; 2]);
    pool.configure(tf32()).unwrap();
    assert_eq!(streams.each_ref().map(read), [true; 2]);
    assert_eq!([pool.stats().idle, pool.trim_to(1), pool.trim()], [4, 2, 2]);
    let later = new_context(0).new_stream().unwrap();
    assert!(read(&later));
}

/// Fault: a lease on a raw stream comes from the process's pool.
fn it_serves_raw_streams() {
    let (cuda, stream) = device();
    let (gpu, pool) = (Context::of(&cuda).unwrap(), Pool::new(tf32()).unwrap());
    // SAFETY: the stream is of this context, and outlives the lease.
    let request = || unsafe { pool.request_raw(&gpu, stream.cu_stream()) };
    request().warm_up(1).unwrap();
    let blas = request().lease().unwrap();
    RawSum::new().compute(&blas);
    assert_eq!((has_tf32(blas.handle()), bound_stream(&blas)), (true, stream.cu_stream()));
    assert_eq!((pool.stats().leased, gpu.stats().created), (1, 1));
}

/// Fault: giving a key forgets the pool, or `max_keys` counts the process's keys too.
fn it_serves_a_library_with_keys() {
    let (cuda, stream) = device();
    let (gpu, pool) = (Context::of(&cuda).unwrap(), Pool::new(Config::<Keyed>::new().max_keys(2)));
    let pool = pool.unwrap();
    drop(gpu.lease_keyed::<Keyed>(&1, &stream).unwrap());
    for key in [1, 2, 1, 3] {
        drop(pool.request(&stream).key(&key).lease().unwrap());
    }
    assert_eq!((fates(pool.stats()), pool.stats().evictions), ((3, 1, 0), 1));
    drop(pool);
    assert_eq!((fates(gpu.stats()), gpu.stats_of::<Keyed>().idle), ((4, 3, 0), 1));
}

/// Fault: a library's own way of leasing comes from the process's pool, or leaves a handle behind.
fn it_serves_each_built_in_library() {
    fn check<L: Library<Key = ()>>(further: impl Fn(&Pool<L>, &Arc<CudaStream>)) {
        let (cuda, stream) = device();
        let (gpu, pool) = (Context::of(&cuda).unwrap(), plain::<L>());
        drop(pool.request(&stream).lease().unwrap());
        further(&pool, &stream);
        assert_eq!(pool.stats().idle, 1);
        drop(pool);
        assert_eq!(fates(gpu.stats()), (1, 1, 0));
        assert!(Controls::find().is_none_or(|controls| controls.counter("live_handles") == 0));
        gpu.close().unwrap();
    }
    check::<Cublas>(|pool, stream| pool.request(stream).with_cudarc(|_| ()).unwrap());
    #[cfg(feature = "cublaslt")]
    check::<leasehold::cuda::Cublaslt>(|it, on| it.request(on).with_cudarc(|_| ()).unwrap());
    #[cfg(feature = "cudnn")]
    check::<leasehold::cuda::Cudnn>(|it, on| it.request(on).with_cudarc(|_| ()).unwrap());
    #[cfg(feature = "cusolver")]
    check::<leasehold::cuda::Cusolver>(|_, _| ());
    #[cfg(feature = "cusparse")]
    check::<leasehold::cuda::Cusparse>(|_, _| ());
}

/// Fault: giving back the memory of a burst takes the warmed handle too, and the next lease fails.
fn a_trim_to_one_keeps_a_handle_for_a_full_device() {
    let cuda = cold_pool();
    let (gpu, pool, streams) = (Context::of(&cuda).unwrap(), plain(), streams(&cuda, 4));
    let mut product = Product::of_side(&streams[3], SMALL, 0);
    gpu.warm_up::<Cublas>(&streams[0], 1).unwrap();
    pool.request(&streams[0]).warm_up(1).unwrap();
    for stream in &streams {
        drop((leasehold::cublas(stream).unwrap(), pool.request(stream).lease().unwrap()));
    }
    assert_eq!([gpu.trim_to::<Cublas>(1), pool.trim_to(1), gpu.stats().idle], [3, 3, 2]);

    let _weights = Ballast::leaving(&cuda, 8 * MIB);
    product.compute();
    compute(&pool, &mut product);
    assert_eq!(gpu.stats().created, 8);

    // With no floor, the same steps fail.
    gpu.trim();
    let _more = Ballast::leaving(&cuda, 0);
    assert!(leasehold::cublas(&streams[3]).unwrap_err().is_out_of_memory());
}

/// Fault: the bytes do not follow the handles, or a wait adds no time.
fn stats_give_the_bytes_and_the_time_spent_waiting() {
    let (cuda, stream) = device();
    let pool = Pool::new(Config::<Cublas>::new().policy(Policy::shared())).unwrap();
    let (gpu, held) = (Context::of(&cuda).unwrap(), pool.request(&stream).lease().unwrap());
    drop(leasehold::cublas(&stream).unwrap());
    let bytes = || [pool.stats(), gpu.stats()].map(|it| it.device_bytes / Cublas::DEVICE_MEMORY);
    assert_eq!((bytes(), pool.stats().wait_time), ([1, 2], Duration::ZERO));

    let start = Instant::now();
    let wait = |_| drop(pool.request(&stream).lease().unwrap());
    let at_least = on_threads(1, wait, || {
        wait_until(|| pool.stats().waits == 1);
        let queued = Instant::now();
        std::thread::sleep(Duration::from_millis(2));
        let at_least = queued.elapsed();
        drop(held);
        at_least
    });
    let waited = pool.stats().wait_time;
    assert!((at_least..=start.elapsed()).contains(&waited), "{waited:?}");
    assert_eq!((pool.trim(), bytes(), gpu.stats().wait_time), (1, [0, 1], waited));
}

/// Fault: the memory pool behind the workspaces is the process's, and stays.
#[cfg(feature = "cublaslt")]
fn its_workspaces_go_with_it() {
    use leasehold::cuda::Cublaslt;

    let (cuda, stream) = device();
    let gpu = Context::of(&cuda).unwrap();
    let use_once =
        |pool: &Pool<Cublaslt>| pool.request(&stream).lease().unwrap().workspace().unwrap().size();
    // The driver's first memory pool and the library's first handle take memory of their own.
    use_once(&plain());
    let (before, pool) = (free_memory(&cuda), plain());
    let size = use_once(&pool);
    assert!(free_memory(&cuda) + size <= before && pool.stats().device_bytes >= size);
    assert_eq!([gpu.trim_of::<Cublaslt>(), pool.trim_to(1), pool.trim()], [0, 0, 2]);
    assert_no_memory_lost(before, free_memory(&cuda));

    use_once(&pool);
    let lease = pool.request(&stream).lease().unwrap();
    drop(pool);
    assert_eq!(lease.workspace().map(|it| it.size()), Ok(size));
    drop(lease);
    assert_no_memory_lost(before, free_memory(&cuda));
    assert_eq!(fates(gpu.stats()), (6, 6, 0));
}

/// Fault: a pool in a constructor starts CUDA, or a wrong policy shows only at the first lease.
fn making_one_calls_no_driver() {
    let (controls, pool) = (Controls::find().unwrap(), plain::<Cublas>());
    pool.configure(tf32()).unwrap();
    assert_eq!((pool.trim(), pool.stats()), (0, leasehold::Stats::default()));
    let no_handles = || Config::<Cublas>::new().policy(Policy::pooled().cap(0));
    for refused in [pool.configure(no_handles()), Pool::new(no_handles()).map(drop)] {
        assert!(matches!(refused, Err(Error::InvalidPolicy { .. })));
    }
    drop(pool);
    assert_eq!(controls.counter("calls"), 0);
}
