//! How a library's handles relate to cudarc's wrappers of them.

use crate::Result;
use std::any::Any;

/// How cudarc wraps a library's handles, of type `H`.
#[expect(missing_debug_implementations, reason = "it cannot be named outside this crate")]
pub enum Wrapping<H> {
    /// There is only the raw form.
    None,
    /// The wrapper shows its raw handle, so one create gives both forms.
    Open(Create<(H, Box<dyn Wrapper>)>),
    /// The wrapper hides its raw handle. So each form is a handle of its own, which is made when a lease
    /// first needs it.
    Opaque { raw: Create<H>, wrapper: Create<Box<dyn Wrapper>> },
}

/// A function that needs a live context to be current.
type Create<T> = unsafe fn() -> Result<T>;

/// cudarc's form of a handle. By default there is only host memory to free.
pub trait Wrapper: Any {
    /// # Safety
    /// As for `Library::destroy`.
    unsafe fn destroy(self: Box<Self>) -> Result<()> {
        Ok(())
    }

    /// Takes the place of `destroy` once the context is dead.
    fn salvage(self: Box<Self>) {}
}

/// The forms that a lease or warm-up needs.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Wanted {
    Raw,
    #[cfg_attr(not(feature = "cudnn"), allow(dead_code))]
    Wrapper,
    Both,
}
