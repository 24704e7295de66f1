//! What the exit guard changes in a process, and what it leaves alone.

use super::matrix::{start_plugin_workers, start_workers};
use super::{assert_clean, busy};
use crate::harness::{cases, ignore_if_sanitized};
use crate::support::children::{runs, seed};
use crate::support::controls::Controls;
use crate::support::work::Product;
use crate::support::{Folder, device, fixtures, on_thread, on_threads};
use leasehold::Error;
use leasehold::cudarc::cublas::CudaBlas;
use libloading::os::unix::{Library, RTLD_LAZY};
use std::ffi::{c_int, c_void};
use std::sync::Barrier;
use std::{env, fs, process};

cases! {
    AnyDriver: protections_stay_as_they_were, a_tokio_task_may_exit;
    TestDriver:
        only_files_with_cudas_code_are_changed,
        a_page_that_was_writable_stays_so,
        it_can_be_turned_off_and_asked_for,
        leases_go_on_where_it_is_forbidden,
        a_warm_lease_does_not_ask_the_loader,
        #[cfg(feature = "cudnn")]
        cudnns_later_parts_are_covered_without_a_look_at_each_call,
        two_copies_each_shut_their_gate,
        a_plugin_leaves_the_guard_of_the_other_copy_and_all_handlers_in_place;
    Parent: tokio_exits, two_copies, one_copy_leaves;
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
    product.launch(&CudaBlas::new(product.stream.clone()).unwrap()).unwrap();
    let (before, start) = (cuda_mappings(), Barrier::new(8));
    let lease = |_| {
        start.wait();
        drop(leasehold::cublas(&product.stream).unwrap());
    };
    on_threads(8, lease, || ());
    assert!(!before.is_empty() && cuda_mappings() == before);
    product.compute();
}

/// A library that tells what has been done to it.
struct Witness(Library);

impl Witness {
    const SOURCE: &str = r#"
        #define _GNU_SOURCE
        #include <dlfcn.h>
        #include <link.h>
        #include <stdio.h>
        #include <sys/mman.h>
        #include <unistd.h>
        extern void *__dso_handle;
        int __cxa_atexit(void (*)(void *), void *, void *);
        int is_untouched(void) { return (void *)__cxa_atexit == dlsym(RTLD_DEFAULT, "__cxa_atexit"); }
        static void say(void *number) { dprintf(1, "handler %ld\n", (long)number); }
        int add_handler(void) { static long count; return __cxa_atexit(say, (void *)++count, __dso_handle); }
        /* The dynamic section is on the page of the imports. */
        int unprotect(void) { return mprotect((void *)((long)_DYNAMIC & -getpagesize()), 1, PROT_READ | PROT_WRITE); }
        int write_there(void) { *(volatile char *)_DYNAMIC = *(volatile char *)_DYNAMIC; return 0; }"#;

    fn load(folder: &Folder, file: &str) -> Self {
        Self::open(folder.compile(file, Self::SOURCE))
    }

    fn open(path: impl AsRef<std::ffi::OsStr>) -> Self {
        // SAFETY: the library has no initialiser.
        Self(unsafe { Library::new(path.as_ref()) }.unwrap())
    }

    fn call(&self, function: &str) -> c_int {
        // SAFETY: the signature is that of each function above.
        unsafe { self.0.get::<extern "C" fn() -> c_int>(function) }.unwrap()()
    }

    fn is_untouched(&self) -> bool {
        self.call("is_untouched") != 0
    }
}

fn program_is_untouched() -> bool {
    unsafe extern "C" {
        fn __cxa_atexit();
    }
    // SAFETY: the name is a C string.
    let libcs = unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"__cxa_atexit".as_ptr()) };
    __cxa_atexit as *mut c_void == libcs
}

/// Fault: Leasehold changes a file before any lease, changes a stranger, or misses a library that comes later.
fn only_files_with_cudas_code_are_changed() {
    let (folder, stream) = (Folder::new(), device().1);
    let [cuda, stranger] =
        ["libcurand.so.10", "libcuda_helpers.so"].map(|it| Witness::load(&folder, it));
    assert!(cuda.is_untouched());
    let _first = leasehold::cublas(&stream).unwrap();
    assert!(!cuda.is_untouched());
    let later = Witness::load(&folder, "libcudnn_graph.so.9");
    let _second = leasehold::cublas(&stream).unwrap();
    assert!(!later.is_untouched() && stranger.is_untouched() && program_is_untouched());
}

/// Fault: the guard takes away a permission that another tool has added.
fn a_page_that_was_writable_stays_so() {
    let witness = Witness::load(&Folder::new(), "libcurand.so.10");
    assert_eq!(witness.call("unprotect"), 0);
    leasehold::guard_exit().unwrap();
    assert!(!witness.is_untouched());
    witness.call("write_there");
}

/// Fault: the switch is ignored, or overrules `guard_exit`.
fn it_can_be_turned_off_and_asked_for() {
    // SAFETY: the process has one thread.
    unsafe { env::set_var("LEASEHOLD_GUARD_EXIT", "0") };
    let witness = Witness::load(&Folder::new(), "libcurand.so.10");
    Product::new(&device().1, 0).compute();
    assert!(witness.is_untouched());
    leasehold::guard_exit().unwrap();
    assert!(!witness.is_untouched());
}

/// Has `mprotect` fail in this process from now on.
fn forbid_mprotect() {
    use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_JUMP, BPF_LD, BPF_RET, BPF_STMT, BPF_W};
    // SAFETY: the filter is complete, and outlives the calls.
    unsafe {
        let mut steps = [
            BPF_STMT((BPF_LD | BPF_W | BPF_ABS) as u16, 0),
            BPF_JUMP((BPF_JMP | BPF_JEQ) as u16, libc::SYS_mprotect as u32, 0, 1),
            BPF_STMT(BPF_RET as u16, libc::SECCOMP_RET_ERRNO | libc::EACCES as u32),
            BPF_STMT(BPF_RET as u16, libc::SECCOMP_RET_ALLOW),
        ];
        let filter = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
        assert_eq!(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1_usize, 0_usize, 0_usize, 0_usize), 0);
        assert_eq!(
            libc::prctl(
                libc::PR_SET_SECCOMP,
                libc::SECCOMP_MODE_FILTER as usize,
                &raw const filter
            ),
            0
        );
    }
}

/// Fault: the lease fails too, or `guard_exit` hides the failure.
fn leases_go_on_where_it_is_forbidden() {
    ignore_if_sanitized("the leak checker needs mprotect");
    let mut product = Product::new(&device().1, 0);
    forbid_mprotect();
    product.compute();
    let error = leasehold::guard_exit().unwrap_err();
    assert!(
        matches!(&error, Error::CannotGuardExit { reason, .. } if reason.contains("libcuda")),
        "{error}"
    );
}

/// Runs `work` while another thread has the lock that a look at the loaded files needs.
fn while_the_loader_is_busy(work: impl FnOnce()) {
    unsafe extern "C" fn stay(_: *mut libc::dl_phdr_info, _: usize, step: *mut c_void) -> c_int {
        // SAFETY: the pointer is the barrier below.
        (0..2).for_each(|_| _ = unsafe { &*step.cast::<Barrier>() }.wait());
        1
    }
    let step = Barrier::new(2);
    // SAFETY: the callback matches its data. The alarm ends a deadlock.
    let walk = |_| unsafe {
        libc::alarm(30);
        libc::dl_iterate_phdr(Some(stay), (&raw const step).cast_mut().cast());
    };
    on_threads(1, walk, || {
        step.wait();
        work();
        step.wait();
    });
}

/// Fault: the guard costs each lease a lock.
fn a_warm_lease_does_not_ask_the_loader() {
    let mut product = Product::new(&device().1, 0);
    product.compute();
    while_the_loader_is_busy(|| (0..200).for_each(|_| product.queue()));
}

/// Fault: each call looks at every loaded file, or a part that a routine loads is never covered.
#[cfg(feature = "cudnn")]
fn cudnns_later_parts_are_covered_without_a_look_at_each_call() {
    let stream = device().1;
    let call = || leasehold::cudnn(&stream).unwrap().call(|_| ()).unwrap();
    (0..2_000).for_each(|_| call());
    let part = Witness::load(&Folder::new(), "libcudnn_cnn.so.9");
    let is_covered = |_| {
        call();
        !part.is_untouched()
    };
    assert!((0..64).any(is_covered));
    while_the_loader_is_busy(|| (0..30).for_each(|_| call()));
}

/// Loads the plugin, and has its copy of Leasehold install its guard.
fn guarded_plugin() -> Library {
    // SAFETY: the signature is the fixture's.
    on_thread(|| unsafe {
        let plugin = Library::new(fixtures::plugin()).unwrap();
        assert!(plugin.get::<extern "C" fn() -> bool>("plugin_compute").unwrap()());
        plugin
    })
}

/// Installs the guards of the program and of the plugin, in the order that the seed gives.
fn guard_twice() -> Library {
    let guard_here = || Product::new(&device().1, 0).compute();
    if seed().is_multiple_of(2) {
        guard_here();
    }
    let plugin = guarded_plugin();
    guard_here();
    plugin
}

/// Fault: the second copy's redirection replaces the first's, or each calls the other for ever.
fn two_copies_each_shut_their_gate() {
    fixtures::share_plugin();
    assert_clean("exit::guard::two_copies", 8);
}

fn two_copies() {
    on_thread(|| {
        let _plugin = guard_twice();
        start_plugin_workers();
        start_workers();
        process::exit(0)
    });
}

/// Fault: a plugin's guard keeps it loaded, or leaves a word, a handler or the other copy pointing at its code. Or
/// its unload runs or loses the handlers that it had wrapped, or shuts the other copy's gate.
fn a_plugin_leaves_the_guard_of_the_other_copy_and_all_handlers_in_place() {
    fixtures::share_plugin();
    let folder = Folder::new();
    // SAFETY: the process has one thread.
    unsafe { env::set_var("WITNESS", folder.compile("libcurand.so.10", Witness::SOURCE)) };
    for run in runs("exit::guard::one_copy_leaves", 4) {
        let expected = "exits\nhandler 4\nhandler 3\nhandler 2\nhandler 1\n";
        assert!(run.status.success() && run.output == expected, "{}: {}", run.status, run.output);
    }
}

fn one_copy_leaves() {
    let witness = Witness::open(env::var_os("WITNESS").unwrap());
    for _ in 0..2 {
        let plugin = guard_twice();
        witness.call("add_handler");
        // SAFETY: the signature is the fixture's.
        on_thread(|| unsafe { plugin.get::<extern "C" fn()>("plugin_shutdown") }.unwrap()());
        plugin.close().unwrap();
        // SAFETY: with this flag, nothing is loaded.
        let again =
            unsafe { Library::open(Some(fixtures::plugin()), RTLD_LAZY | libc::RTLD_NOLOAD) };
        assert!(again.is_err());
        witness.call("add_handler");
    }
    assert_eq!(Controls::find().unwrap().counter("cublasDestroy"), 2);
    start_workers();
    println!("exits");
    on_thread(|| process::exit(0));
}

/// Fault: a Ctrl-C task's exit runs cuBLAS's handlers beside busy workers.
fn a_tokio_task_may_exit() {
    ignore_if_sanitized("the runtime leaks");
    assert_clean("exit::guard::tokio_exits", 28);
}

fn tokio_exits() {
    let runtime = tokio::runtime::Builder::new_multi_thread().build().unwrap();
    busy();
    runtime.block_on(runtime.spawn(async { process::exit(0) })).unwrap()
}
