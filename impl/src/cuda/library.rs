//! The `Library` trait.

use super::wrapping::Wrapping;
use crate::Result;
use cudarc::driver::CudaStream;
use cudarc::driver::sys::CUstream;
use leasehold_model::Prepare;
use std::hash::Hash;
use std::sync::Arc;

/// A CUDA library whose handles can be leased. The implementing type only identifies the library,
/// and no value of it is needed. The [guide](crate::guide#add-a-library) has an example.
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
/// stream. If that could do harm, set [`OWNS_SCRATCH`](Self::OWNS_SCRATCH), or else each user must
/// wait for the stream before dropping the lease.
pub unsafe trait Library: 'static {
    /// The library's name in errors and traces.
    const NAME: &'static str;
    /// About how many bytes of device memory a handle takes, which keeps a pool out of the
    /// [reserve](super::Config::reserve) and within its share of the device. With zero, a lease creates a
    /// handle rather than wait for one, unless the pool is at its cap.
    const DEVICE_MEMORY: usize = 64 << 20;
    /// How many streams can take turns on a handle at no cost. With three, cuBLAS is slower and changes
    /// its results' bits. Under [`OWNS_SCRATCH`](Self::OWNS_SCRATCH) any number can, and
    /// [*keep*](crate::Policy::keep) is 8 by default.
    const STREAMS_PER_HANDLE: usize = 2;
    /// Whether threads that launch without a break can keep `create` from ever returning, as they can
    /// `cublasCreate`. New leases in the context then pause now and then while a create is slow.
    const CREATE_STARVES: bool = false;
    /// Whether a handle owns device memory that two streams must not use at once, as a cuFFT plan does.
    /// The work of each lease then starts only after that of the handle's earlier leases, and a destroy
    /// waits for all of it. This costs each lease one wait for an event and one record, on its stream.
    /// It does not cover work that `create`, `prepare` or a setup leaves queued.
    ///
    /// A handle that a graph has captured is kept for that graph, until it and its instances are gone.
    /// Leasehold looks for a capture as a lease begins, whenever it lends the handle, and as it ends.
    const OWNS_SCRATCH: bool = false;
    /// Whether a routine may fork a graph capture onto streams that the handle owns, as some of cuDNN's do.
    /// A handle whose lease ends during a capture then serves no other stream until that capture is over.
    const CARRIES_CAPTURE: bool = false;
    /// Only the built-in libraries can set this.
    #[doc(hidden)]
    const WRAPPING: Wrapping<Self::Handle> = Wrapping::None;
    /// Tells apart handles that cannot stand in for each other, such as FFT plans of different
    /// sizes; `()` if all can. Each key has a pool of its own, whose handles stay until a `trim`,
    /// or until [`max_keys`](super::Config::max_keys) evicts them.
    type Key: Hash + Eq + Clone + Send + Sync + 'static;
    /// What [`Lease::handle`](super::Lease::handle) lends.
    type Handle: 'static;

    /// An address in the file that holds the library's code, such as that of one of its functions. That file's
    /// exit handlers then wait for calls in progress. `None` suits a library that is linked, or that `create` loads.
    #[must_use]
    fn code() -> Option<*const ()> {
        None
    }

    /// Creates a handle with default settings.
    ///
    /// # Errors
    /// The lease waits for another handle instead, if another thread holds one. Failing that, it reports
    /// the error, which [`Error::vendor`](crate::Error::vendor) can build.
    ///
    /// # Safety
    /// A live context is current.
    unsafe fn create(key: &Self::Key) -> Result<Self::Handle>;

    /// Takes the place of `create` when the lease is on a cudarc stream, for a handle that must be made
    /// from one. A handle that keeps the `Arc` keeps that stream and its context alive, until it lets go
    /// in [`prepare_on`](Self::prepare_on) or is destroyed.
    ///
    /// # Errors
    /// As for `create`.
    ///
    /// # Safety
    /// The stream's context is alive and current.
    unsafe fn create_on(key: &Self::Key, stream: &Arc<CudaStream>) -> Result<Self::Handle> {
        let _ = stream;
        // SAFETY: passed on from the caller.
        unsafe { Self::create(key) }
    }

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

    /// Takes the place of `prepare` when the lease is on a cudarc stream.
    ///
    /// # Errors
    /// As for `prepare`.
    ///
    /// # Safety
    /// The handle's context is alive and current, and is that of `stream`.
    unsafe fn prepare_on(
        handle: &mut Self::Handle,
        stream: &Arc<CudaStream>,
        needs: Prepare,
    ) -> Result<()> {
        // SAFETY: passed on from the caller.
        unsafe { Self::prepare(handle, stream.cu_stream(), needs) }
    }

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
