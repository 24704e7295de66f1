//! A user's own library, which has exit handlers too.

use super::assert_clean;
use crate::harness::{cases, ignore_if_sanitized};
use crate::support::children::{assert_all_clean, ever_prints, runs_of, seed};
use crate::support::{Folder, device, jitter, on_thread};
use leasehold::Result;
use leasehold::cuda::{self, Library, Prepare};
use leasehold::cudarc::driver::sys::CUstream;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Barrier, Mutex};
use std::time::Duration;
use std::{env, process, thread};

cases! {
    TestDriver:
        any_thread_may_exit_wherever_its_code_is,
        its_file_may_be_unloaded_and_loaded_again;
    Parent: exits, unguarded, reloads;
}

/// Where the library is, by the seed.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Program,
    LoadedByCreate,
    NamedByCode,
}

fn place() -> Place {
    [Place::Program, Place::LoadedByCreate, Place::NamedByCode][seed() as usize % 3]
}

static FILE: Mutex<Option<libloading::Library>> = Mutex::new(None);

/// The library's one routine. This loads its file, if it has one.
fn routine() -> extern "C" fn() {
    if place() == Place::Program {
        return work_in_the_program;
    }
    let mut file = FILE.lock().unwrap();
    // SAFETY: the library has no initialiser, and the signature is its own.
    unsafe {
        let load = || libloading::Library::new(env::var("OWN_LIBRARY").unwrap()).unwrap();
        *file.get_or_insert_with(load).get("own_work").unwrap()
    }
}

/// As `own_work` does.
extern "C" fn work_in_the_program() {
    static IN_FLIGHT: AtomicUsize = AtomicUsize::new(0);
    static HAS_ENDED: AtomicBool = AtomicBool::new(false);
    extern "C" fn tear_down() {
        HAS_ENDED.store(true, SeqCst);
        assert_eq!(IN_FLIGHT.load(SeqCst), 0, "own library: a call met the exit handlers");
    }
    IN_FLIGHT.fetch_add(1, SeqCst);
    assert!(!HAS_ENDED.load(SeqCst), "own library: a call met the exit handlers");
    // SAFETY: the handler is part of the program.
    unsafe { libc::atexit(tear_down) };
    thread::sleep(Duration::from_millis(2));
    IN_FLIGHT.fetch_sub(1, SeqCst);
}

enum Own {}

// SAFETY: a handle is the address of a function that any thread may call.
unsafe impl Library for Own {
    const NAME: &'static str = "own";
    const DEVICE_MEMORY: usize = 0;
    type Key = ();
    type Handle = extern "C" fn();

    fn code() -> Option<*const ()> {
        (place() == Place::NamedByCode).then(|| routine() as *const ())
    }

    unsafe fn create(_: &()) -> Result<Self::Handle> {
        Ok(routine())
    }

    unsafe fn prepare(_: &mut Self::Handle, _: CUstream, _: Prepare) -> Result<()> {
        Ok(())
    }

    unsafe fn destroy(_: Self::Handle) -> Result<()> {
        Ok(())
    }
}

fn share_library() -> Folder {
    let folder = Folder::new();
    let path = folder.compile("libown.so", include_str!("../../../c/tests/exit/own.c"));
    // SAFETY: the process has one thread.
    unsafe { env::set_var("OWN_LIBRARY", path) };
    folder
}

/// Fault: the guard knows only CUDA's own files.
fn any_thread_may_exit_wherever_its_code_is() {
    ignore_if_sanitized(
        "its runtime defines `atexit` in the program, which so has no import to redirect",
    );
    let _folder = share_library();
    assert_clean("exit::own::exits", 12);
    for place in 0..3 {
        assert!(
            ever_prints("exit::own::unguarded", (place..30).step_by(3), "own library:"),
            "place {place}"
        );
    }
}

fn exits() {
    if seed() % 2 == 1 {
        leasehold::guard_exit().unwrap();
    }
    exit_beside_workers();
}

fn unguarded() {
    // SAFETY: the process has one thread.
    unsafe { env::set_var("LEASEHOLD_GUARD_EXIT", "0") };
    exit_beside_workers();
}

fn exit_beside_workers() {
    let (stream, ready) = (device().1, Arc::new(Barrier::new(5)));
    if place() == Place::NamedByCode {
        routine();
    }
    for _ in 0..4 {
        let (stream, ready) = (Arc::clone(&stream), Arc::clone(&ready));
        thread::spawn(move || {
            let work = || cuda::lease::<Own>(&stream).unwrap().call(|work| work()).unwrap();
            work();
            ready.wait();
            loop {
                work();
            }
        });
    }
    ready.wait();
    jitter(seed(), 10_000);
    on_thread(|| process::exit(0));
}

/// Fault: the guard keeps the file, takes its unload for the exit, leaves its handlers behind, or does not cover
/// the next file at its address.
fn its_file_may_be_unloaded_and_loaded_again() {
    let _folder = share_library();
    let seeds = vec![1, 2, 4, 5];
    assert_all_clean(&runs_of("exit::own::reloads", seeds, 4));
}

fn reloads() {
    let (cuda, stream) = device();
    for _ in 0..3 {
        cuda::lease::<Own>(&stream).unwrap().call(|work| work()).unwrap();
        assert_eq!(cuda::Context::of(&cuda).unwrap().trim(), 1);
        FILE.lock().unwrap().take().unwrap().close().unwrap();
        assert!(!std::fs::read_to_string("/proc/self/maps").unwrap().contains("libown.so"));
    }
    exit_beside_workers();
}
