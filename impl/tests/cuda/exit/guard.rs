//! What `guard_exit` changes in a process, and what it leaves alone.

use super::{assert_clean, busy};
use crate::harness::{cases, ignore_if_sanitized};
use crate::support::children::seed;
use crate::support::controls::Controls;
use crate::support::work::Product;
use crate::support::{Folder, device, fixtures, on_thread, on_threads};
use libloading::os::unix::Library;
use std::{fs, process};

cases! {
    AnyDriver: protections_stay_as_they_were, a_tokio_task_may_exit;
    TestDriver:
        only_cuda_libraries_are_changed_and_only_when_asked,
        it_outlasts_the_plugin_that_called_it,
        two_copies_each_shut_their_gate;
    Parent: tokio_exits, two_copies;
}

/// The lines of the memory map that belong to CUDA's files.
fn cuda_mappings() -> Vec<String> {
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    let is_cuda = |line: &&str| {
        ["/libcuda.", "/libcublas", "_test_driver"].iter().any(|it| line.contains(it))
    };
    maps.lines().filter(is_cuda).map(str::to_owned).collect()
}

/// Fault: a page stays writable, or racing calls restore it under each other.
fn protections_stay_as_they_were() {
    let mut product = Product::new(&device().1, 0);
    product.compute();
    let before = cuda_mappings();
    on_threads(8, |_| (0..20).for_each(|_| leasehold::guard_exit().unwrap()), || ());
    assert!(!before.is_empty() && cuda_mappings() == before);
    product.compute();
}

/// A library that says whether its import of `__cxa_atexit` is libc's own function.
fn load_witness(folder: &Folder, file: &str) -> impl Fn() -> bool + use<> {
    let path = folder.compile(
        file,
        "#define _GNU_SOURCE
        #include <dlfcn.h>
        int __cxa_atexit(void (*)(void *), void *, void *);
        _Bool is_untouched(void) { return (void *)__cxa_atexit == dlsym(RTLD_DEFAULT, \"__cxa_atexit\"); }",
    );
    // SAFETY: the library has no initialiser, and the signature is the one above.
    let library = unsafe { Library::new(path) }.unwrap();
    // SAFETY: as above.
    move || unsafe { library.get::<extern "C" fn() -> bool>("is_untouched") }.unwrap()()
}

/// Fault: Leasehold patches unasked, patches a stranger, or misses a library that comes later.
fn only_cuda_libraries_are_changed_and_only_when_asked() {
    let folder = Folder::new();
    let [cuda, stranger] =
        ["libcurand.so.10", "libcuda_helpers.so"].map(|it| load_witness(&folder, it));
    let stream = device().1;
    let _first = leasehold::cublas(&stream).unwrap();
    assert!(cuda());
    leasehold::guard_exit().unwrap();
    assert!(!cuda());
    let later = load_witness(&folder, "libcudnn_graph.so.9");
    let _second = leasehold::cublas(&stream).unwrap();
    assert!(!later() && stranger());
}

fn guard_from_the_plugin() -> Library {
    // SAFETY: the signature is the fixture's.
    unsafe {
        let plugin = Library::new(fixtures::plugin()).unwrap();
        plugin.get::<extern "C" fn()>("plugin_guard_exit").unwrap()();
        plugin
    }
}

/// Fault: cuBLAS registers a handler through code that is gone, or the unload is taken for the exit.
fn it_outlasts_the_plugin_that_called_it() {
    on_thread(guard_from_the_plugin).close().unwrap();
    Product::new(&device().1, 0).compute();
    assert_eq!(Controls::find().unwrap().counter("cublasSgemm"), 1);
}

/// Fault: the second copy's redirection replaces the first's, or each calls the other for ever.
fn two_copies_each_shut_their_gate() {
    fixtures::share_plugin();
    assert_clean("exit::guard::two_copies", 8);
}

fn two_copies() {
    on_thread(|| {
        if seed().is_multiple_of(2) {
            leasehold::guard_exit().unwrap();
        }
        drop(guard_from_the_plugin());
        leasehold::guard_exit().unwrap();
        drop(guard_from_the_plugin());
        super::matrix::start_plugin_workers();
        busy();
        process::exit(0)
    });
}

/// Fault: a Ctrl-C task's exit runs cuBLAS's handlers beside busy workers.
fn a_tokio_task_may_exit() {
    ignore_if_sanitized("the runtime leaks");
    assert_clean("exit::guard::tokio_exits", 28);
}

fn tokio_exits() {
    leasehold::guard_exit().unwrap();
    let runtime = tokio::runtime::Builder::new_multi_thread().build().unwrap();
    busy();
    runtime.block_on(runtime.spawn(async { process::exit(0) })).unwrap()
}
