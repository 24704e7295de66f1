//! The `Library` trait, and its adapter to the core's `Backend` trait.

use super::Prepare;
use super::driver::{PushedContext, RelaxedCapture, free_memory};
use super::native::NativeContext;
use super::stream::LeaseStream;
use crate::process::guard::cover_new_libraries;
use crate::{Error, Result};
use cudarc::driver::sys::CUstream;
use leasehold_model::Backend;
use std::hash::Hash;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;

pub(super) const MIB: usize = 1 << 20;
/// What a library's first create may need besides its handle, to load its code.
const LOADING_ROOM: usize = 128 * MIB;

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
    /// About how many bytes of device memory a handle takes. It is used to keep the
    /// [reserve](super::Config::reserve) free, which with zero is never checked.
    const DEVICE_MEMORY: usize = 64 * MIB;
    /// Tells apart handles that cannot stand in for each other, such as FFT plans of different
    /// sizes; `()` if all can. Each key has a pool of its own, whose handles stay until a `trim`,
    /// or until [`max_keys`](super::Config::max_keys) evicts them.
    type Key: Hash + Eq + Clone + Send + Sync + 'static;
    /// What [`Lease::handle`](super::Lease::handle) lends.
    type Handle: 'static;

    /// Creates a handle with default settings.
    ///
    /// # Errors
    /// The lease takes another handle instead, and may wait a second for one. Failing that, it reports
    /// the error, which [`Error::vendor`] can build.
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

    /// Takes the place of `destroy` once the handle's context is dead. It may free what outlives a
    /// context, such as a memory pool. By default the handle is leaked. It is not called at process
    /// exit.
    ///
    /// # Safety
    /// The handle came from `create`. Unlike in the other functions, any context or none is current.
    unsafe fn salvage(handle: Self::Handle) {
        std::mem::forget(handle);
    }
}

pub(crate) struct LibraryBackend<L>(PhantomData<L>);

/// A library's handle as the pool stores it. Only the library ever drops the handle inside.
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
            let handle = L::create(key);
            cover_new_libraries();
            handle.map(|handle| PooledHandle(ManuallyDrop::new(handle)))
        }
    }

    fn has_room(_: &NativeContext, creates: usize, reserve: usize) -> bool {
        let needed = reserve.saturating_add(creates.saturating_mul(L::DEVICE_MEMORY));
        reserve == 0 || L::DEVICE_MEMORY == 0 || free_memory().is_none_or(|free| free >= needed)
    }

    /// Not every library says so in its status: cuSOLVER reports an internal error.
    fn explain_out_of_memory(
        _: &NativeContext,
        error: &mut Error,
        idle: &dyn Fn() -> usize,
    ) -> bool {
        let free = free_memory();
        let is_full = free.is_some_and(|free| free < L::DEVICE_MEMORY.saturating_add(LOADING_ROOM));
        if is_full || error.is_out_of_memory() {
            error.blame_memory(free.map(|free| free / MIB), idle());
        }
        error.is_out_of_memory()
    }

    fn salvage(handle: PooledHandle<L>) {
        // SAFETY: the handle came from `create`.
        unsafe { L::salvage(ManuallyDrop::into_inner(handle.0)) }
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
