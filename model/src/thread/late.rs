//! Runs the exit hook of a thread whose first lease is in the destructor of a pthread key.
//!
//! glibc runs a thread's thread-local destructors first, and those of its keys afterwards. A thread-local
//! destructor that is registered in between never runs, and its record leaks. So we have a key too, whose destructor
//! is glibc's own function that runs the thread-local ones. It usually finds none left. Being no code of ours, it
//! may also run after a plugin has been unloaded.

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::ptr::{dangling, null_mut};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

type Destructor = unsafe extern "C" fn(*mut c_void);

unsafe extern "C" {
    fn dlsym(library: *mut c_void, name: *const c_char) -> Option<Destructor>;
    fn pthread_key_create(key: *mut c_uint, destructor: Destructor) -> c_int;
    fn pthread_key_delete(key: c_uint) -> c_int;
    fn pthread_setspecific(key: c_uint, value: *const c_void) -> c_int;
}

/// `None` if glibc lacks the function, or has no key left.
static KEY: OnceLock<Option<c_uint>> = OnceLock::new();
static IS_DELETED: AtomicBool = AtomicBool::new(false);

/// Has the calling thread run its thread-local destructors once more among those of its keys, if glibc allows.
pub(super) fn run_late_destructors() {
    // The main thread's keys are destroyed by `pthread_exit`, after which the process goes on.
    if super::with_local(|local| local.is_main.get()) {
        return;
    }
    // Relaxed: it publishes nothing.
    if let Some(key) = key().filter(|_| !IS_DELETED.load(Relaxed)) {
        // SAFETY: the value is never dereferenced.
        unsafe { pthread_setspecific(key, dangling()) };
    }
}

fn key() -> Option<c_uint> {
    if let Some(&key) = KEY.get() {
        return key;
    }
    // SAFETY: the function takes no argument and so ignores one, and `key` is writable.
    unsafe {
        // This is outside the cell, because it needs the loader's lock, whose holder may be leasing.
        let (destructor, mut key) = (dlsym(null_mut(), c"__call_tls_dtors".as_ptr()), 0);
        *KEY.get_or_init(|| (pthread_key_create(&raw mut key, destructor?) == 0).then_some(key))
    }
}

/// A process has only 1,024 keys, so a plugin gives its own back as it is unloaded.
#[used]
// SAFETY: the section holds pointers to functions of this type.
#[unsafe(link_section = ".fini_array")]
static ON_UNLOAD: extern "C" fn() = on_unload;

extern "C" fn on_unload() {
    // Relaxed: it publishes nothing.
    IS_DELETED.store(true, Relaxed);
    if let Some(&Some(key)) = KEY.get() {
        // SAFETY: the key is ours, and no later call uses it.
        unsafe { pthread_key_delete(key) };
    }
}
