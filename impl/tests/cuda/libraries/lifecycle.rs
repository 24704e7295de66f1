//! What holds for the handles of every library.

use super::{free_mib, untracked};
use crate::harness::{child, finish, on_gpu, test_driver};
use crate::support::controls::Controls;
use crate::support::device;
use leasehold::cuda::{Context, Cublas, Lease, Library};
use leasehold::cudarc::driver::CudaStream;
use leasehold::cudarc::driver::sys::CUstream;
use leasehold::{Error, Policy, Result};
use std::fmt::Debug;
use std::sync::Arc;
use std::{env, fs, thread};

pub trait Subject: Library<Key = (), Handle: Copy + PartialEq + Debug> + Sized {
    /// Its file is `lib{STEM}.so`, and the test driver counts its handles by this name.
    const STEM: &str;
    /// The least device memory, in MiB, that a handle takes and its destroy gives back.
    const MIB: i64;
    /// Whether two live handles always differ in value.
    const DISTINCT: bool = true;
    const LEASE: fn(&Arc<CudaStream>) -> Result<Lease<Self>>;

    /// The stream that the library says it is bound to, if its handles have one.
    fn bound(handle: Self::Handle) -> Option<CUstream>;
}

/// Declares the cases of this file for one library, beside its own.
macro_rules! library_cases {
    ($library:ty; $($own:tt)*) => {
        use super::lifecycle as all;

        crate::harness::cases! {
            AnyDriver: reuses_trims_and_closes, rebinds, trim_gives_memory_back;
            TestDriver: a_missing_library_or_symbol_is_an_error;
            Parent: prints_the_error;
            $($own)*
        }

        fn reuses_trims_and_closes() { all::reuses_trims_and_closes::<$library>() }
        fn rebinds() { all::rebinds::<$library>() }
        fn trim_gives_memory_back() { all::trim_gives_memory_back::<$library>() }
        fn a_missing_library_or_symbol_is_an_error() { all::is_missing::<$library>() }
        fn prints_the_error() { all::prints_the_error::<$library>() }
    };
}

pub(super) use library_cases;

pub fn reuses_trims_and_closes<L: Subject>() {
    let (cuda, stream) = device();
    let gpu = Context::of(&cuda).unwrap();
    // Created, destroyed, idle and leased, which the test driver must agree with.
    let expect = |counts: (u64, u64, usize, usize)| {
        let stats = gpu.stats_of::<L>();
        assert_eq!((stats.created, stats.destroyed, stats.idle, stats.leased), counts);
        assert_eq!((stats.abandoned, stats.last_error), (0, None));
        if let Some(controls) = Controls::find() {
            assert_eq!(controls.counter(&format!("live_handles:{}", L::STEM)), counts.0 - counts.1);
        }
    };

    let first = *L::LEASE(&stream).unwrap().handle();
    thread::scope(|scope| scope.spawn(|| drop(L::LEASE(&stream).unwrap())).join().unwrap());
    expect((1, 0, 1, 0));

    let (again, second) = (gpu.lease::<L>(&stream).unwrap(), L::LEASE(&stream).unwrap());
    assert_eq!(*again.handle(), first);
    assert!(!L::DISTINCT || *second.handle() != first);
    expect((2, 0, 0, 2));
    drop(second);
    assert_eq!(gpu.trim(), 1);
    expect((2, 1, 0, 1));
    drop(again);

    drop(leasehold::cublas(&stream).unwrap());
    assert_eq!((gpu.stats_of::<Cublas>().created, gpu.stats().created), (1, 3));
    gpu.close().unwrap();
    expect((2, 2, 0, 0));
    assert_eq!(gpu.lease::<L>(&stream).unwrap_err(), Error::Closed);

    drop(L::LEASE(&stream).unwrap());
    assert_eq!(Context::of(&cuda).unwrap().stats_of::<L>().created, 1);
}

pub fn rebinds<L: Subject>() {
    let (cuda, stream) = device();
    let gpu = Context::of(&cuda).unwrap();
    gpu.configure::<L>(Policy::shared()).unwrap();
    let check = |stream: &Arc<CudaStream>| {
        let lease = L::LEASE(stream).unwrap();
        if let Some(bound) = L::bound(*lease.handle()) {
            assert_eq!(bound, stream.cu_stream());
        }
    };
    // The second and the last are destroyed while the handle is bound to them.
    check(&stream);
    check(&cuda.new_stream().unwrap());
    check(&stream);
    check(&cuda.default_stream());
    check(&cuda.new_stream().unwrap());
    gpu.close().unwrap();
    assert_eq!((gpu.stats().created, gpu.stats().destroyed), (1, 1));
}

pub fn trim_gives_memory_back<L: Subject>() {
    const HANDLES: usize = 4;
    let (cuda, stream) = untracked();
    let gpu = Context::of(&cuda).unwrap();
    // The first handle also loads the library's code.
    drop(L::LEASE(&stream).unwrap());
    gpu.trim();

    let before = free_mib(&cuda);
    gpu.warm_up::<L>(&stream, HANDLES).unwrap();
    let warm = free_mib(&cuda);
    (0..100).for_each(|_| drop(L::LEASE(&stream).unwrap()));
    let used = free_mib(&cuda);
    assert_eq!(gpu.trim(), HANDLES);
    let (taken, returned) = (before - warm, free_mib(&cuda) - warm);
    println!("{HANDLES} {} handles took {taken} MiB, and trim gave back {returned}", L::NAME);
    // A real driver maps memory 2 MiB at a time, also for itself.
    let slack = if on_gpu() { 4 } else { 0 };
    assert!(warm - used <= slack, "leases of warm handles took {} MiB", warm - used);
    assert!(returned + slack >= L::MIB * HANDLES as i64);
}

/// Fault: leases queue for a handle that takes no device memory.
#[cfg(any(feature = "cublaslt", feature = "cusparse"))]
pub fn nobody_queues<L: Subject>() {
    use crate::support::{on_threads, streams};

    const THREADS: usize = 64;
    let (cuda, _) = device();
    for stream_count in [1, THREADS] {
        let (gpu, streams) = (Context::of(&cuda).unwrap(), streams(&cuda, stream_count));
        let all_hold = std::sync::Barrier::new(THREADS);
        let work = |index: usize| {
            let _lease = L::LEASE(&streams[index % stream_count]).unwrap();
            all_hold.wait();
        };
        on_threads(THREADS, work, || ());
        assert_eq!((gpu.stats().created, gpu.stats().waits), (THREADS as u64, 0));
        gpu.close().unwrap();
    }
}

/// Shadows the library's files, first with some that do not load, then with another library.
pub fn is_missing<L: Subject>() {
    let folder = env::temp_dir().join(format!("leasehold-missing-{}", std::process::id()));
    fs::create_dir(&folder).unwrap();
    let file = |version: &str| folder.join(format!("lib{}.so{version}", L::STEM));
    let error = || {
        let mut command =
            child(&format!("libraries::{}::prints_the_error", L::STEM.to_lowercase()));
        command.env("LD_LIBRARY_PATH", env::join_paths([&folder, test_driver()]).unwrap());
        finish(command)
    };

    for version in ["", ".9", ".10", ".11", ".12", ".13"] {
        fs::write(file(version), "not a library").unwrap();
    }
    let no_library = error();
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    fs::remove_file(file("")).unwrap();
    let libc = maps.split_whitespace().find(|word| word.contains("/libc.so")).unwrap();
    std::os::unix::fs::symlink(libc, file("")).unwrap();
    let no_symbol = error();
    fs::remove_dir_all(&folder).unwrap();

    for ((status, output), kind) in [(no_library, "MissingLibrary"), (no_symbol, "MissingSymbol")] {
        let expected = format!("{kind} {{ library: {:?}", L::NAME);
        assert!(status.success() && output.starts_with(&expected), "{status}: {output}");
    }
}

pub fn prints_the_error<L: Subject>() {
    let (_, stream) = device();
    println!("{:?}", L::LEASE(&stream).unwrap_err());
    drop(leasehold::cublas(&stream).expect("the other libraries still work"));
}
