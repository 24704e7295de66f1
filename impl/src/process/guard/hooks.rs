//! What a covered file calls in place of `__cxa_atexit` and `__cxa_finalize`.
//!
//! The first wraps a handler, so that at exit it shuts the gate before it runs. A file calls the second as it is
//! unloaded, and its handlers then run with the gate open. libc knows each wrapper under an address of ours, and not
//! under the file's, so that we can take them all back if we are unloaded first.
//!
//! A word may already lead to another copy of Leasehold, or to a sanitizer. Our functions call whichever were there
//! before, the ones *below* them. There is a numbered pair of ours for each such pair, and number 0 calls libc's.

use super::list::List;
use crate::process::gate::shut_gate;
use crate::{Error, Result};
use std::ffi::c_int;
use std::mem::transmute;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};

/// Its argument is a pointer, as is each `usize` that these functions take.
type Handler = unsafe extern "C" fn(usize);
/// Takes a handler, its argument, and an address that names the file which registers it.
type Register = unsafe extern "C" fn(Handler, usize, usize) -> c_int;
/// Takes the address that names a file. The second argument is for [`step_out`], and libc has none.
type Finalize = unsafe extern "C" fn(usize, *const Pair);

/// The addresses of a [`Register`] and of a [`Finalize`].
pub(super) type Pair = [usize; 2];

/// The functions whose place those take.
pub(super) const NAMES: [&std::ffi::CStr; 2] = [c"__cxa_atexit", c"__cxa_finalize"];

static OURS: [(Register, Finalize); 4] = [
    (register::<0>, finalize::<0>),
    (register::<1>, finalize::<1>),
    (register::<2>, finalize::<2>),
    (register::<3>, finalize::<3>),
];

/// What each of our pairs calls, or zeros if it is not in use.
static BELOW: [[AtomicUsize; 2]; 4] = [const { [const { AtomicUsize::new(0) }; 2] }; 4];

static WRAPPED: List<Wrapped> = List::new();
pub(super) static COVERED: List<Covered> = List::new();

struct Wrapped {
    /// With its argument. `None` if the wrapper only shuts the gate.
    handler: Option<(Handler, usize)>,
    file: usize,
    number: usize,
    is_taken: AtomicBool,
}

impl Wrapped {
    /// `true` for the first caller, who must run the handler or pass it on.
    fn take(&self) -> bool {
        // Relaxed: the other fields never change.
        !self.is_taken.swap(true, Relaxed)
    }

    /// # Safety
    /// The caller has taken it.
    unsafe fn run(&self) {
        // SAFETY: the file vouches for its handler, which runs once.
        self.handler.inspect(|&(handler, argument)| unsafe { handler(argument) });
    }
}

/// A file that calls our pair with this number, until it is unloaded.
pub(super) struct Covered {
    pub(super) span: Range<usize>,
    pub(super) number: usize,
    pub(super) is_unloaded: AtomicBool,
}

pub(super) fn ours(number: usize) -> Pair {
    [OURS[number].0 as usize, OURS[number].1 as usize]
}

pub(super) fn below(number: usize) -> Pair {
    // Acquire: pairs with `set_below`.
    BELOW[number].each_ref().map(|it| it.load(Acquire))
}

fn set_below(number: usize, pair: Pair) {
    // Release: a thread that finds the first address also finds the second.
    [1, 0].into_iter().for_each(|at| BELOW[number][at].store(pair[at], Release));
}

fn functions_below(number: usize) -> (Register, Finalize) {
    let [register, finalize] = below(number);
    // SAFETY: a number is used only once it has the addresses of functions of these types.
    unsafe { (transmute::<usize, Register>(register), transmute::<usize, Finalize>(finalize)) }
}

/// Call this before anything else here. Our own imports would not do, since we may cover our own file.
pub(super) fn find_libc() {
    if below(0)[0] == 0 {
        // `RTLD_NEXT` finds nothing if libc precedes this file, as it does when only a library links Leasehold.
        // SAFETY: the names are C strings, and libc is loaded.
        let find = |name: &std::ffi::CStr| unsafe {
            let libc = || libc::dlopen(c"libc.so.6".as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
            let next = libc::dlsym(libc::RTLD_NEXT, name.as_ptr());
            if next.is_null() { libc::dlsym(libc(), name.as_ptr()) } else { next }.addr()
        };
        set_below(0, NAMES.map(find));
    }
}

/// The number of our pair that calls `pair`. Call it under the loader's lock.
pub(super) fn number_above(pair: Pair) -> Option<usize> {
    let number = (0..OURS.len()).find(|&it| below(it) == pair || below(it)[0] == 0)?;
    (!pair.contains(&0) && !below(0).contains(&0)).then(|| set_below(number, pair)).map(|()| number)
}

/// The address under which the wrappers are registered.
fn our_name() -> usize {
    (&raw const WRAPPED).addr()
}

/// Adds an exit handler that only shuts the gate.
pub(super) fn register_gate() -> Result<()> {
    let is_registered = !below(0).contains(&0) && wrap(0, None, 0) == 0;
    is_registered
        .then_some(())
        .ok_or_else(|| Error::cannot_guard_exit("libc takes no exit handler"))
}

fn wrap(number: usize, handler: Option<(Handler, usize)>, file: usize) -> c_int {
    unsafe extern "C" fn run(wrapped: usize) {
        // SAFETY: the argument is the one from below, which is never freed.
        let wrapped = unsafe { &*std::ptr::with_exposed_provenance::<Wrapped>(wrapped) };
        if wrapped.take() {
            shut_gate();
            // SAFETY: it has just been taken.
            unsafe { wrapped.run() };
        }
    }
    let wrapped = WRAPPED.push(Wrapped { handler, file, number, is_taken: AtomicBool::new(false) });
    let argument = std::ptr::from_ref(wrapped).expose_provenance();
    // SAFETY: the handler matches its argument, and `take_back` removes it before our code is unloaded.
    let status = unsafe { functions_below(number).0(run, argument, our_name()) };
    if status != 0 {
        wrapped.take();
    }
    status
}

unsafe extern "C" fn register<const N: usize>(
    handler: Handler,
    argument: usize,
    file: usize,
) -> c_int {
    wrap(N, Some((handler, argument)), file)
}

unsafe extern "C" fn finalize<const N: usize>(file: usize, successor: *const Pair) {
    if file == below(N)[0] {
        // SAFETY: no file has a function's address as its name, so the caller is `step_out`.
        return set_below(N, unsafe { *successor });
    }
    // A handler may register another, which then runs next.
    while let Some(it) = WRAPPED.newest_first().find(|it| it.file == file && file != 0 && it.take())
    {
        // SAFETY: it has just been taken.
        unsafe { it.run() };
    }
    // SAFETY: the arguments are the caller's.
    unsafe { functions_below(N).1(file, successor) };
    for covered in COVERED.newest_first().filter(|it| it.span.contains(&file)) {
        // Relaxed: the loader's lock orders it with the next file at that address.
        covered.is_unloaded.store(true, Relaxed);
    }
}

/// Has the copy of Leasehold that calls our pair `number` call the pair below that instead.
///
/// # Safety
/// `top` is the [`Finalize`] that a covered file calls now.
pub(super) unsafe fn step_out(number: usize, top: usize) {
    // SAFETY: passed on from the caller. Any other `Finalize` finds no file of this name, and does nothing.
    unsafe { transmute::<usize, Finalize>(top)(ours(number)[0], &below(number)) };
}

/// Registers each handler that has not run as its file would have, and removes all the wrappers.
pub(super) fn take_back() {
    let waiting: Vec<_> = WRAPPED.newest_first().filter(|it| it.take()).collect();
    for it in waiting.into_iter().rev() {
        if let Some((handler, argument)) = it.handler {
            // SAFETY: these are the arguments that the file gave.
            unsafe { functions_below(it.number).0(handler, argument, it.file) };
        }
    }
    for number in (0..OURS.len()).filter(|&it| !below(it).contains(&0)) {
        // SAFETY: this runs only our wrappers, which do nothing now.
        unsafe { functions_below(number).1(our_name(), std::ptr::null()) };
    }
}
