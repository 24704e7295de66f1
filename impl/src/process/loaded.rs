//! The programs and shared libraries that the dynamic loader has in memory.

use libc::{PT_LOAD, RTLD_LAZY, RTLD_NODELETE, RTLD_NOLOAD, dl_phdr_info};
use std::ffi::{CStr, c_int, c_void};
use std::ops::Range;
use std::ptr::{self, NonNull};
use std::sync::OnceLock;

/// One loaded file, which cannot be unloaded while this value is borrowed from [`for_each`].
#[repr(transparent)]
pub(crate) struct Loaded(dl_phdr_info);

/// Visits every loaded file under the loader's lock, so `visit` must not load or look up anything.
pub(crate) fn for_each<F: FnMut(&Loaded)>(mut visit: F) {
    unsafe extern "C" fn step<F: FnMut(&Loaded)>(
        info: *mut dl_phdr_info,
        _size: usize,
        visit: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes its record of one file, and the pointer that it was given.
        unsafe { (*visit.cast::<F>())(&*info.cast::<Loaded>()) };
        0
    }
    // SAFETY: the callback matches its data, which outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(step::<F>), (&raw mut visit).cast()) };
}

/// How many files the loader has ever loaded or unloaded.
pub(super) fn changes() -> u64 {
    unsafe extern "C" fn first(info: *mut dl_phdr_info, _: usize, count: *mut c_void) -> c_int {
        // SAFETY: the loader passes its record of one file, and the pointer that it was given.
        unsafe { *count.cast::<u64>() = (*info).dlpi_adds + (*info).dlpi_subs };
        1
    }
    let mut count = 0_u64;
    // SAFETY: the callback matches its data, which outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(first), (&raw mut count).cast()) };
    count
}

/// Asks `question` of the file that has `address` in its code or data.
pub(crate) fn ask_owner<R>(address: usize, question: impl Fn(&Loaded) -> R) -> Option<R> {
    let mut answer = None;
    for_each(|file| {
        if file.span().contains(&address) {
            answer = Some(question(file));
        }
    });
    answer
}

/// Keeps a loaded file in memory for good, and returns its handle. If another thread is still loading
/// it, this waits. The program's own path is empty.
fn pin(path: &CStr) -> Option<NonNull<c_void>> {
    let path = if path.is_empty() { ptr::null() } else { path.as_ptr() };
    // SAFETY: with `RTLD_NOLOAD` no initialiser runs.
    NonNull::new(unsafe { libc::dlopen(path, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE) })
}

/// Pins the file that has `address` in its code or data.
pub fn pin_owner(address: usize) -> Option<NonNull<c_void>> {
    pin(&ask_owner(address, |file| file.path().to_owned())?)
}

/// Keeps this copy of Leasehold in memory for good, because foreign code will call into it. Once that has
/// succeeded, it no longer takes the loader's lock.
pub fn pin_leasehold() -> bool {
    // The pin is made outside the cell, for which a thread that has the loader's lock could wait.
    static PINNED: OnceLock<()> = OnceLock::new();
    let pin =
        || pin_owner((pin_leasehold as fn() -> bool) as usize).map(|_| PINNED.get_or_init(|| ()));
    PINNED.get().or_else(pin).is_some()
}

impl Loaded {
    pub(crate) fn path(&self) -> &CStr {
        let name = NonNull::new(self.0.dlpi_name.cast_mut());
        // SAFETY: the loader keeps the string for as long as the file.
        name.map(|name| unsafe { CStr::from_ptr(name.as_ptr()) }).unwrap_or_default()
    }

    /// The last part of its path, or nothing if that is not UTF-8.
    pub(super) fn name(&self) -> &str {
        let name = self.path().to_bytes().rsplit(|&byte| byte == b'/').next();
        name.and_then(|name| str::from_utf8(name).ok()).unwrap_or_default()
    }

    /// What the loader has added to each address in the file.
    pub(super) fn bias(&self) -> usize {
        self.0.dlpi_addr as usize
    }

    /// The addresses of its segments of one kind, in rising order.
    pub(super) fn segments(&self, kind: u32) -> impl Iterator<Item = Range<usize>> {
        // SAFETY: the loader keeps this many program headers for as long as the file.
        let headers =
            unsafe { std::slice::from_raw_parts(self.0.dlpi_phdr, self.0.dlpi_phnum.into()) };
        headers.iter().filter(move |header| header.p_type == kind).map(|header| {
            let start = self.bias().wrapping_add(header.p_vaddr as usize);
            start..start + header.p_memsz as usize
        })
    }

    /// The addresses from its first byte to its last.
    pub(super) fn span(&self) -> Range<usize> {
        self.segments(PT_LOAD).reduce(|first, last| first.start..last.end).unwrap_or_default()
    }
}
