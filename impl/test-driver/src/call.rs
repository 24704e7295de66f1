//! What every exported function does around its body: count, check the process, obey the controls.

use crate::control::{self, Function, Tally};
use crate::library::{Library, handle::Inside};
use crate::process::{self, InFlight};
use crate::status::{DEINITIALIZED, NOT_INITIALIZED, Result, Status};
use crate::thread;

/// Defines C functions that return a status, and lists them in the module's `FUNCTIONS`.
/// `as` gives the [`Entry`] of one that is not a plain driver call.
macro_rules! exports {
    (@entry) => { Entry::Driver };
    (@entry $entry:expr) => { $entry };
    ($(fn $name:ident($($arg:ident: $type:ty),* $(,)?)
        $(as Entry::$entry:ident $(($($detail:expr),*))?)? $body:block)*) => {
        pub static FUNCTIONS: &[&$crate::control::Function] = &[$(&$name::FUNCTION),*];
        $(
            #[allow(non_snake_case)]
            mod $name {
                use $crate::control::Function;
                pub static FUNCTION: Function = Function::new(stringify!($name));
            }

            #[unsafe(no_mangle)]
            extern "C" fn $name($($arg: $type),*) -> $crate::status::Status {
                use $crate::call::{Entry, run};
                let entry = exports!(@entry $(Entry::$entry $(($($detail),*))?)?);
                run(&$name::FUNCTION, entry, &mut || $body)
            }
        )*
    };
}

/// The kind of an exported function.
#[derive(Clone, Copy)]
pub enum Entry {
    /// Works at any time, even in a forked child.
    Always,
    /// A driver call that needs no `cuInit` before it.
    Init,
    Driver,
    /// A library call that names no handle.
    Library(&'static Library),
    /// A library call that has this handle to itself.
    Handle(&'static Library, usize),
}

pub fn run(function: &Function, entry: Entry, body: &mut dyn FnMut() -> Result) -> Status {
    control::run_hook();
    function.count();
    thread::FUNCTION.set(function.name);
    if thread::IN_DESTRUCTOR.get() {
        process::die(format_args!("called from the destructor of a user object"));
    }
    let (library, handle) = match entry {
        Entry::Always => return body().err().unwrap_or(0),
        Entry::Init | Entry::Driver => (None, None),
        Entry::Library(library) => (Some(library), None),
        Entry::Handle(library, handle) => (Some(library), Some(handle)),
    };
    if process::forked() {
        Tally::ForkedCalls.add(1);
        return library.map_or(NOT_INITIALIZED, |library| library.alloc_failed);
    }
    let Some(library) = library else {
        if let Some(status) = function.intercept() {
            return status;
        }
        return match entry {
            _ if process::exiting() => DEINITIALIZED,
            Entry::Driver if !process::initialised() => NOT_INITIALIZED,
            _ => body().err().unwrap_or(0),
        };
    };
    let _in_flight = InFlight::begin();
    if handle == Some(0) {
        return library.translate(NOT_INITIALIZED);
    }
    let _inside = handle.map(|handle| Inside::enter(library, handle));
    function.intercept().unwrap_or_else(|| body().err().map_or(0, |s| library.translate(s)))
}
