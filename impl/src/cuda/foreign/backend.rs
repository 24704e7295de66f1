//! The one backend that serves every described library, and its configuration.

use super::description::{Description, Kept};
use super::visit::Visit;
use crate::cuda::backend::{LibraryBackend, PooledHandle};
use crate::cuda::native::NativeContext;
use crate::cuda::process::TABLE;
use crate::cuda::{Library, Prepare};
use crate::process::guard::cover_new_libraries;
use crate::{Error, Policy, Result};
use cudarc::driver::result::stream;
use cudarc::driver::sys::{CUcontext, CUstream};
use leasehold_model::{Backend, Sharing};
use std::cell::Cell;
use std::ffi::c_void;
use std::ptr::null_mut;

thread_local! {
    /// While this thread is inside a library's create: the new handle's private stream, or null.
    static PRIVATE_STREAM: Cell<Option<CUstream>> = const { Cell::new(None) };
}

/// Inside a library's create, gives a stream that is destroyed together with the new handle.
///
/// # Errors
/// [`Error::InvalidInput`] anywhere else, or the driver's error.
pub fn private_stream() -> Result<CUstream> {
    let reason = "only a library's create can ask for a private stream";
    let mut private = PRIVATE_STREAM.get().ok_or(Error::InvalidInput { reason })?;
    if private.is_null() {
        private = stream::create(stream::StreamKind::NonBlocking)?;
        PRIVATE_STREAM.set(Some(private));
    }
    Ok(private)
}

/// # Safety
/// `private` is null, or a private stream of the current context that nobody will use again.
unsafe fn destroy_private_stream(private: CUstream) -> Result<()> {
    // SAFETY: passed on from the caller.
    if private.is_null() { Ok(()) } else { Ok(unsafe { stream::destroy(private) }?) }
}

#[inline]
fn check(library: &'static Kept, function: &str, status: i32) -> Result<()> {
    let failure = || Error::vendor(&library.name, status, format!("from its {function}"));
    if status == 0 { Ok(()) } else { Err(failure()) }
}

pub(super) struct Handle {
    pub(super) raw: *mut c_void,
    library: &'static Kept,
    private_stream: CUstream,
}

/// Whichever library the key describes.
pub(super) enum Described {}

// SAFETY: the caller of `Description::new` has promised all that this trait asks.
unsafe impl Library for Described {
    const NAME: &'static str = "a C library";
    type Key = Description;
    type Handle = Handle;

    unsafe fn create(description: &Description) -> Result<Handle> {
        let (library, mut raw) = (description.keep().pin(), null_mut());
        // A create may lease from another library, and so contain another create.
        let outer = PRIVATE_STREAM.replace(Some(null_mut()));
        // SAFETY: a context is current, and `raw` is writable.
        let status = unsafe { (library.functions.create)(&raw mut raw) };
        let private_stream = PRIVATE_STREAM.replace(outer).unwrap_or_default();
        // SAFETY: no handle has been made that could use the stream.
        let undo = |_: &Error| drop(unsafe { destroy_private_stream(private_stream) });
        check(library, "create", status).inspect_err(undo)?;
        Ok(Handle { raw, library, private_stream })
    }

    #[inline]
    unsafe fn prepare(handle: &mut Handle, stream: CUstream, needs: Prepare) -> Result<()> {
        let library = handle.library;
        if library.name == "cuDNN" {
            // cuDNN loads its parts during the first routines that need them.
            cover_new_libraries();
        }
        // SAFETY: the handle and the stream are alive, and the handle is ours alone.
        let status = unsafe { (library.functions.prepare)(handle.raw, stream, needs.reset.into()) };
        check(library, "prepare", status)
    }

    unsafe fn destroy(Handle { raw, library, private_stream }: Handle) -> Result<()> {
        // SAFETY: the context is alive and current, and only this handle has seen the stream.
        unsafe {
            let destroyed = check(library, "destroy", (library.functions.destroy)(raw));
            destroyed.and(destroy_private_stream(private_stream))
        }
    }
}

/// Like the backend of any other library, but each key is a library of its own, and a prepare leaves the
/// thread in relaxed capture mode for the rest of the lease.
pub(super) enum Foreign {}

type Ordinary = LibraryBackend<Described>;

impl Backend for Foreign {
    const NAME: &'static str = Described::NAME;
    const LENDS_BARE_HANDLES: bool = true;
    type Native = NativeContext;
    type Key = Description;
    type Handle = PooledHandle<Described>;
    type Stream = Visit;

    fn library_of(description: &Description) -> (u128, &'static str) {
        (description.number(), &description.keep().name)
    }

    fn sharing(description: &Description) -> Sharing {
        description.sharing
    }

    fn create(context: &NativeContext, description: &Description) -> Result<Self::Handle> {
        Ordinary::create(context, description)
    }

    fn has_room(context: &NativeContext, creates: usize, reserve: usize) -> bool {
        Ordinary::has_room(context, creates, reserve)
    }

    fn explain_out_of_memory(
        context: &NativeContext,
        error: &mut Error,
        idle: &dyn Fn() -> usize,
    ) -> bool {
        Ordinary::explain_out_of_memory(context, error, idle)
    }

    #[inline]
    fn prepare(
        _: &NativeContext,
        handle: &mut Self::Handle,
        visit: &Visit,
        needs: Prepare,
    ) -> Result<()> {
        visit.relax_capture()?;
        // SAFETY: the core has just made the context current, and the visit has found that it is the
        // stream's.
        unsafe { Described::prepare(&mut handle.vendor, visit.stream(), needs) }
    }

    fn destroy(context: &NativeContext, handle: Self::Handle) -> Result<()> {
        Ordinary::destroy(context, handle)
    }
}

/// The configuration of one described library. Its methods are those of [`crate::cuda::Config`].
#[derive(Debug)]
#[must_use]
pub struct Config {
    core: leasehold_model::Config<Foreign>,
    library: &'static Kept,
}

impl Config {
    /// The default configuration, but for `policy`.
    pub fn new(library: &Description, policy: Policy) -> Self {
        let core = leasehold_model::Config::new().for_library_of(library).policy(policy);
        Self { core, library: library.keep().pin() }
    }

    /// Sets the reserve.
    pub fn reserve(self, bytes: usize) -> Self {
        Self { core: self.core.reserve(bytes), ..self }
    }

    /// Adds a setup, which returns zero or the vendor's status.
    pub fn setup(self, setup: impl Fn(*mut c_void) -> i32 + Send + Sync + 'static) -> Self {
        let library = self.library;
        let core = self.core.setup(move |handle| check(library, "setup", setup(handle.vendor.raw)));
        Self { core, library }
    }

    /// Sets the hook.
    pub fn on_out_of_memory(
        self,
        hook: impl Fn(CUcontext) -> bool + Send + Sync + 'static,
    ) -> Self {
        Self { core: self.core.on_out_of_memory(move |it| hook(it.native().raw())), ..self }
    }

    /// Makes this the library's default.
    ///
    /// # Errors
    /// Those of [`set_default`](crate::cuda::set_default).
    pub fn set_default(self) -> Result<()> {
        TABLE.set_default(self.core).map_err(Error::from_core)
    }

    /// Sets this in one context.
    ///
    /// # Errors
    /// Those of [`Context::configure_with`](crate::cuda::Context::configure_with), and of opening it.
    ///
    /// # Safety
    /// `context` is null for the current one, or alive until it is closed.
    pub unsafe fn set_in(self, context: CUcontext) -> Result<()> {
        // SAFETY: passed on from the caller.
        let context = unsafe { super::contexts::open_or_sleep(context) }?;
        context.0.configure_with(self.core).map_err(Error::from_core)
    }
}
