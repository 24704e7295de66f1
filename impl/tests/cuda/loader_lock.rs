//! The process's first lease, beside a plugin whose constructor leases. A constructor runs under the
//! loader's lock, which every `dlopen` and `dlsym` needs.

use crate::harness::{cases, child, finish};
use crate::support::controls::Controls;
use crate::support::{Folder, device, on_threads, wait_until};
use leasehold::cudarc::driver::CudaStream;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::{self, JoinHandle};
use std::{env, fs, process};

cases! {
    TestDriver: a_first_lease_and_a_plugins_constructor_are_both_served;
    Parent: lease_beside_a_constructor;
}

/// The plugin's constructor calls the function at the address in `HOST_FUNCTION`.
const PLUGIN: &str = r#"
#include <stdlib.h>
__attribute__((constructor)) static void on_load(void) {
    ((void (*)(void))strtoull(getenv("HOST_FUNCTION"), NULL, 10))();
}"#;
const TOO_FEW_CALLS: &str = "the lease made fewer calls";

static STREAM: OnceLock<Arc<CudaStream>> = OnceLock::new();
static LOADER: Mutex<Option<JoinHandle<()>>> = Mutex::new(None);
static IN_CONSTRUCTOR: AtomicBool = AtomicBool::new(false);
static MAIN_GOES_ON: AtomicBool = AtomicBool::new(false);

/// Fault: the lease needs the loader's lock while it holds something that the constructor's lease waits
/// for. Each run has the constructor start before a later call of that lease to CUDA.
fn a_first_lease_and_a_plugins_constructor_are_both_served() {
    let folder = Folder::new();
    let plugin = folder.compile("plugin.so", PLUGIN);
    let is_beyond_the_last = |call: usize| {
        let mut command = child("loader_lock::lease_beside_a_constructor");
        command.env("PLUGIN", &plugin).env("CALL", call.to_string());
        let (status, output) = finish(command);
        assert!(status.success(), "with the constructor before call {call}: {status}: {output}");
        output.contains(TOO_FEW_CALLS)
    };
    let calls = (24..).step_by(8).find(|&call| is_beyond_the_last(call)).unwrap();
    // All at once, since the constructor's lease waits a second for the other's create.
    let run = |call| assert!(!is_beyond_the_last(call + 1) || call > 3, "the hook does not work");
    on_threads(calls, run, || ());
}

fn lease_beside_a_constructor() {
    // SAFETY: the process has one thread. The alarm ends a deadlock.
    unsafe {
        env::set_var("HOST_FUNCTION", (constructor as *const ()).addr().to_string());
        libc::alarm(30);
    }
    let (controls, stream) = (Controls::find().unwrap(), STREAM.get_or_init(|| device().1));
    controls.before_call(env::var("CALL").unwrap().parse().unwrap(), start_loading);
    drop(leasehold::cublas(stream).unwrap());
    controls.before_call(0, start_loading);
    match LOADER.lock().unwrap().take() {
        Some(loader) => loader.join().unwrap(),
        None => println!("{TOO_FEW_CALLS}"),
    }
}

/// Runs on the main thread, inside its lease. It returns once another thread has the loader's lock.
extern "C" fn start_loading() {
    // SAFETY: the plugin's only initialiser is `constructor`.
    let load = || drop(unsafe { libloading::Library::new(env::var("PLUGIN").unwrap()) }.unwrap());
    *LOADER.lock().unwrap() = Some(thread::spawn(load));
    wait_until(|| IN_CONSTRUCTOR.load(SeqCst));
    MAIN_GOES_ON.store(true, SeqCst);
}

/// Leases once the main thread can go no further: it waits for the loader's lock, or for this thread.
extern "C" fn constructor() {
    let main_sleeps = || {
        let status = fs::read_to_string(format!("/proc/self/task/{}/status", process::id()));
        status.unwrap().contains("State:\tS")
    };
    IN_CONSTRUCTOR.store(true, SeqCst);
    wait_until(|| MAIN_GOES_ON.load(SeqCst) && main_sleeps());
    drop(leasehold::cublas(STREAM.get().unwrap()).unwrap());
}
