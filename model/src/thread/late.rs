//! Runs the exit hook of a thread whose first lease is in the destructor of a pthread key.
//!
//! glibc runs a thread's thread-local destructors first, and those of its keys afterwards. A thread-local
//! destructor that is registered in between never runs, and its record leaks. So we have a key too, whose destructor
//! is glibc's own function that runs the thread-local ones. It usually finds none left. Being no code of ours, it
//! may also run after a plugin has been unloaded.

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::ptr::{dangling, null_mut};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

type Destructor = unsafe extern "C" fn(*mut c_void);

unsafe extern "C" {
    fn dlsym(library: *mut c_void, name: *const c_char) -> Option<Destructor>;
    fn pthread_key_create(key: *mut c_uint, destructor: Destructor) -> c_int;
    fn pthread_key_delete(key: c_uint) -> c_int;
    fn pthread_setspecific(key: c_uint, value: *const c_void) -> c_int;
}

const NO_KEY: c_uint = c_uint::MAX;

/// It is no `OnceLock`, because `dlsym` needs the loader's lock, whose holder may be leasing.
static KEY: AtomicU32 = AtomicU32::new(NO_KEY);

/// Has the calling thread run its thread-local destructors once more among those of its keys, if glibc allows.
pub(super) fn run_late_destructors() {
    if let Some(key) = key() {
        // SAFETY: the value is never dereferenced.
        unsafe { pthread_setspecific(key, dangling()) };
    }
}

fn key() -> Option<c_uint> {
    // Acquire: pairs with the exchange below, so that the key's creation comes before its use.
    let mut key = KEY.load(Acquire);
    if key != NO_KEY {
        return Some(key);
    }
    // SAFETY: the function takes no argument and so ignores one. A key that loses the race is known to nobody.
    unsafe {
        let run_destructors = dlsym(null_mut(), c"__call_tls_dtors".as_ptr())?;
        (pthread_key_create(&raw mut key, run_destructors) == 0).then_some(())?;
        // AcqRel: see the load above.
        if let Err(first) = KEY.compare_exchange(NO_KEY, key, AcqRel, Acquire) {
            pthread_key_delete(std::mem::replace(&mut key, first));
        }
    }
    Some(key)
}

/// A process has only 1,024 keys, so a plugin gives its own back as it is unloaded.
#[used]
// SAFETY: the section holds pointers to functions of this type.
#[unsafe(link_section = ".fini_array")]
static ON_UNLOAD: extern "C" fn() = on_unload;

extern "C" fn on_unload() {
    // AcqRel: see `key`.
    let key = KEY.swap(NO_KEY, AcqRel);
    if key != NO_KEY {
        // SAFETY: the key is ours, and no later call finds it.
        unsafe { pthread_key_delete(key) };
    }
}
