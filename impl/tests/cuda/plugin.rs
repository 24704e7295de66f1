//! Leasehold inside a shared library that comes and goes.
//!
//! glibc keeps a library loaded, even after `dlclose`, while a thread that armed one of its
//! thread-local destructors lives. Loading it again then gives the same copy, whose `shutdown` was
//! for good.

use crate::harness::cases;
use crate::support::controls::Controls;
use crate::support::work::Product;
use crate::support::{device, fixtures, on_thread};
use libloading::os::unix::{Library, RTLD_LAZY};
use std::path::Path;

cases! {
    TestDriver:
        is_loaded_used_shut_down_and_unloaded,
        is_closed_before_its_thread_exits,
        leaves_the_hosts_own_copy_alone;
}

struct Plugin(Library);

impl Plugin {
    fn load(path: &Path) -> Self {
        // SAFETY: its only initialiser is the one under test.
        Self(unsafe { Library::new(path) }.unwrap())
    }

    fn is_loaded(path: &Path) -> bool {
        // SAFETY: with this flag, nothing is loaded.
        unsafe { Library::open(Some(path), RTLD_LAZY | libc::RTLD_NOLOAD) }.is_ok()
    }

    /// `false` once it is shut down.
    fn compute(&self) -> bool {
        // SAFETY: the signature is the fixture's.
        unsafe { self.0.get::<extern "C" fn() -> bool>("plugin_compute") }.unwrap()()
    }

    fn shut_down_and_close(self) {
        // SAFETY: the signature is the fixture's.
        unsafe { self.0.get::<extern "C" fn()>("plugin_shutdown") }.unwrap()();
        self.0.close().unwrap();
    }
}

#[track_caller]
fn assert_nothing_left(path: &Path, handles: u64) {
    let counts = ["cublasCreate", "cublasDestroy", "live_contexts"];
    assert_eq!(counts.map(|name| Controls::find().unwrap().counter(name)), [handles, handles, 0]);
    assert!(!Plugin::is_loaded(path));
}

/// Fault: the loading thread's exit is taken for the process's, handles outlast the plugin, or a
/// later thread exit, fork or process exit runs code that is gone.
fn is_loaded_used_shut_down_and_unloaded() {
    let path = fixtures::plugin();
    for round in 1..=100 {
        let plugin = on_thread(|| Plugin::load(&path));
        assert!(on_thread(|| plugin.compute()), "the loading thread's exit shut the gate");
        on_thread(|| plugin.shut_down_and_close());
        assert_nothing_left(&path, round);
    }
    crate::fork::in_fork(|| ());
}

/// Fault: the thread's exit runs a destructor in a library that was unloaded.
fn is_closed_before_its_thread_exits() {
    let path = fixtures::plugin();
    for round in 1..=100 {
        on_thread(|| {
            let plugin = Plugin::load(&path);
            assert!(plugin.compute());
            plugin.shut_down_and_close();
            assert!(!Plugin::load(&path).compute(), "glibc should have kept the old copy");
        });
        // With the thread gone, the next `dlclose` unloads it.
        drop(Plugin::load(&path));
        assert_nothing_left(&path, round);
    }
}

/// Fault: the two copies share state, so the plugin's `shutdown` ends the host's handles too.
fn leaves_the_hosts_own_copy_alone() {
    let (path, mut product) = (fixtures::plugin(), Product::new(&device().1, 0));
    product.compute();
    // On the main thread, the plugin arms an exit gate of its own.
    let plugin = Plugin::load(&path);
    assert!(plugin.compute());
    plugin.shut_down_and_close();
    product.compute();
    let counts = ["cublasCreate", "live_handles"];
    assert_eq!(counts.map(|name| Controls::find().unwrap().counter(name)), [2, 1]);
}
