//! The `Library` trait, and its adapter to the core's `Backend` trait.

use super::Prepare;
use super::driver::{PushedContext, RelaxedCapture};
use super::native::NativeContext;
use super::stream::LeaseStream;
use crate::Result;
use cudarc::driver::sys::CUstream;
use leasehold_model::Backend;
use std::hash::Hash;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;

/// A CUDA library whose handles can be leased. The implementing type only identifies the library,
/// and no value of it is needed.
///
/// Each function is called with the handle's context current, in relaxed capture mode, and under no
/// lock. A panic becomes [`Error::Panicked`](crate::Error::Panicked). When destroying a handle is
/// no longer legal, as after a reset, the handle is leaked and its `Drop` does not run.
///
/// # Safety
/// A handle, even one that is not `Send`, must tolerate being created, used and destroyed on
/// different threads, one at a time. It must also tolerate being destroyed, or bound to another
/// stream, after its last stream has been destroyed.
///
/// It may be rebound or destroyed while work from earlier leases is still running on another
/// stream. So if it owns scratch memory that its library does not order between streams, as a cuFFT
/// plan does, each user must wait for the stream before dropping the lease.
pub unsafe trait Library: 'static {
    /// The library's name in errors and traces.
    const NAME: &'static str;
    /// Tells apart handles that cannot stand in for each other, such as FFT plans of different
    /// sizes; `()` if all can. Each key has a pool of its own, whose handles stay until a `trim`.
    type Key: Hash + Eq + Clone + Send + Sync + 'static;
    /// What [`Lease::handle`](super::Lease::handle) lends.
    type Handle: 'static;

    /// Creates a handle with default settings.
    ///
    /// # Errors
    /// The lease falls back on an idle handle, or else fails. The error is not cached.
    ///
    /// # Safety
    /// A live context is current.
    unsafe fn create(key: &Self::Key) -> Result<Self::Handle>;

    /// Binds the handle to `stream`, and restores its default settings if `needs.reset`. It is
    /// called for a new handle, for a change of stream, and after a lease that exposed the raw
    /// handle through [`Lease::handle`](super::Lease::handle) or
    /// [`Lease::call`](super::Lease::call). Such a lease may have changed the handle's stream, so
    /// `needs.rebind` is set whenever `needs.reset` is.
    ///
    /// # Errors
    /// The lease fails, and the handle's next lease calls this again.
    ///
    /// # Safety
    /// The handle's context is current, and `stream` is a live stream of it.
    unsafe fn prepare(handle: &mut Self::Handle, stream: CUstream, needs: Prepare) -> Result<()>;

    /// Destroys the handle.
    ///
    /// # Errors
    /// The error shows in `stats`, and the destroy is not tried again.
    ///
    /// # Safety
    /// The handle's context is alive and current.
    unsafe fn destroy(handle: Self::Handle) -> Result<()>;
}

pub(crate) struct LibraryBackend<L>(PhantomData<L>);

/// A library's handle as the pool stores it. Only `Library::destroy` ever drops the handle inside.
pub(crate) struct PooledHandle<L: Library>(pub(crate) ManuallyDrop<L::Handle>);

// SAFETY: `Library` promises that its handle can change threads.
unsafe impl<L: Library> Send for PooledHandle<L> {}

impl<L: Library> Backend for LibraryBackend<L> {
    const NAME: &'static str = L::NAME;
    type Native = NativeContext;
    type Key = L::Key;
    type Handle = PooledHandle<L>;
    type Stream = dyn LeaseStream;

    fn create(context: &NativeContext, key: &L::Key) -> Result<PooledHandle<L>> {
        // SAFETY: the core keeps the context alive during a create (guarantee Ordered), and the
        // push makes it current.
        unsafe {
            let _guards = (PushedContext::new(context.raw())?, RelaxedCapture::new()?);
            L::create(key).map(|handle| PooledHandle(ManuallyDrop::new(handle)))
        }
    }

    fn prepare(
        _: &NativeContext,
        handle: &mut PooledHandle<L>,
        stream: &dyn LeaseStream,
        needs: Prepare,
    ) -> Result<()> {
        let _relaxed = RelaxedCapture::new()?;
        // SAFETY: the core has just made the context current, and the lease's caller has checked or
        // promised that the stream belongs to it.
        unsafe { L::prepare(&mut handle.0, stream.raw(), needs) }
    }

    fn destroy(context: &NativeContext, handle: PooledHandle<L>) -> Result<()> {
        // SAFETY: the core has just checked that the context is alive, and keeps it alive during
        // the destroy (guarantee Ordered). The push makes it current.
        unsafe {
            let _guards = (PushedContext::new(context.raw())?, RelaxedCapture::new()?);
            L::destroy(ManuallyDrop::into_inner(handle.0))
        }
    }
}
