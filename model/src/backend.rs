//! What a platform implements.

use crate::{Sharing, Stream, StreamId, ThreadEnd};
use std::any::Any;
use std::hash::Hash;
use std::sync::Weak;

/// A native object that handles are created in: a CUDA context, an OpenCL program.
///
/// The value is only a name for the object. It may outlive it, and be dropped on any thread, so
/// its `Drop` must make no vendor call. Methods run under no lock, and never after `release`.
pub trait Native: Send + Sync + 'static {
    /// The platform's error.
    type Error: Clone + Send + Sync + 'static;

    /// Releases an [`Ownership::Owned`] object: once, after its handles and callbacks.
    ///
    /// # Errors
    /// The error is reported, and the release is not tried again.
    fn release(&self) -> Result<(), Self::Error>;

    /// Takes the place of `release` for an owned object that is dead, or was given up for dead:
    /// lets go of whatever outlives it. Not called at process exit.
    fn abandon(&self) {}

    /// Readies the calling thread at the start of every lease, warm ones included.
    ///
    /// # Errors
    /// Must fail if the object has died. The core then asks [`is_alive`](Self::is_alive).
    #[inline]
    fn enter(&self) -> Result<(), Self::Error> {
        Ok(())
    }

    /// Comes before [`enter`](Self::enter) in a lease that is not warm, as a thread's first is not.
    /// It lets `enter` be written for a thread that has been here before.
    ///
    /// # Errors
    /// As for `enter`.
    fn enter_cold(&self) -> Result<(), Self::Error> {
        self.enter()
    }

    /// Whether vendor calls are still legal. Asked before each destroy, callback and release;
    /// `false` abandons the context.
    fn is_alive(&self) -> bool {
        true
    }

    /// For an object that its user owns: a reference that dies with it. Asked once, as it is opened.
    ///
    /// The core upgrades the reference around each destroy, callback and `is_alive`, and abandons
    /// the context once it cannot. Whoever takes a lease must keep the object alive until the lease
    /// is dropped.
    fn owner(&self) -> Option<Weak<dyn Any + Send + Sync>> {
        None
    }
}

/// One kind of handle. The implementing type is never constructed: it names the library.
///
/// Every function runs under no lock and may call back into the core. A panic is caught, and
/// reported as [`Error::Panicked`](crate::Error::Panicked).
pub trait Backend: 'static {
    /// The library's name in errors and traces.
    const NAME: &'static str;
    /// Whether each lease hands its bare handle to code that will never ask the core before a use, as
    /// C code will not. Every lease then begins with a [`prepare`](Self::prepare), and the exit gate
    /// treats it as [entered](crate::Lease::enter) from its start.
    #[doc(hidden)]
    const LENDS_BARE_HANDLES: bool = false;
    /// What handles are created in.
    type Native: Native;
    /// Tells apart handles that cannot stand in for each other; each key has its own pool.
    /// Its `Eq` runs under the context's lock, and must not call into the core. Keys that differ
    /// should differ in their `Hash`: a warm lease holds another key's handle while it compares two
    /// that do not, and another thread may find that handle busy.
    type Key: Hash + Eq + Clone + Send + Sync + 'static;
    /// The handle. It may be created, used and destroyed on three different threads, and may be
    /// rebound or destroyed while work that earlier leases queued is still running.
    type Handle: Send + 'static;
    /// What a handle is bound to while it is leased; `()` if nothing.
    type Stream: Stream + ?Sized;

    /// For a backend that serves many libraries which are known only at run time: the number and the
    /// name of the one that `key` belongs to. Each has a configuration and counts of its own.
    #[doc(hidden)]
    fn library_of(key: &Self::Key) -> (u128, &'static str) {
        let _ = key;
        (0, Self::NAME)
    }

    /// What is peculiar to the library that `key` belongs to. It must be the same for all of its keys.
    fn sharing(key: &Self::Key) -> Sharing {
        let _ = key;
        Sharing::new()
    }

    /// Creates a handle with default settings.
    ///
    /// # Errors
    /// The lease waits for another handle of the pool instead. It reports the error if no other thread
    /// holds one, if its time is up, or once no lease has ended for a minute.
    fn create(native: &Self::Native, key: &Self::Key) -> Result<Self::Handle, Vendor<Self>>;

    /// Takes the place of `create` for a backend that needs the stream of the handle's first lease.
    ///
    /// # Errors
    /// As for `create`.
    fn create_on(
        native: &Self::Native,
        key: &Self::Key,
        stream: &Self::Stream,
    ) -> Result<Self::Handle, Vendor<Self>> {
        let _ = stream;
        Self::create(native, key)
    }

    /// Whether `reserve` bytes of the device's memory would still be free after `creates` more
    /// creates. Asked before a create while there is another handle to wait for; on `false`, the lease
    /// does that instead. If [`sharing`](Self::sharing) gives a handle's memory, `reserve` includes that
    /// of the creates, and `creates` is zero.
    fn has_room(native: &Self::Native, creates: usize, reserve: usize) -> bool {
        let _ = (native, creates, reserve);
        true
    }

    /// Whether a create has just failed for lack of memory. If so, this may rewrite `error` to say
    /// that, and to give the number of idle handles in the context.
    fn explain_out_of_memory(
        native: &Self::Native,
        error: &mut Vendor<Self>,
        idle_handles: &dyn Fn() -> usize,
    ) -> bool {
        let _ = (native, error, idle_handles);
        false
    }

    /// Does what `needs` asks before a lease begins. Not called when nothing is needed. After a
    /// [setup](crate::Config::setup) has run, it is called once more to bind the handle again.
    ///
    /// # Errors
    /// The lease fails, and the handle's next lease asks for the same work again.
    #[inline]
    fn prepare(
        native: &Self::Native,
        handle: &mut Self::Handle,
        stream: &Self::Stream,
        needs: Prepare,
    ) -> Result<(), Vendor<Self>> {
        let _ = (native, handle, stream, needs);
        Ok(())
    }

    /// Whether the stream of another thread's lease has unfinished work. The exit gate asks this about a bare
    /// handle, while the context is alive and the lease cannot end. `watched` is what the stream's
    /// [`watch`](Stream::watch) refers to, if that is alive. Unlike the other functions it runs under the
    /// context's lock, so it must not call the core.
    #[doc(hidden)]
    fn has_work(
        native: &Self::Native,
        stream: StreamId,
        watched: Option<&(dyn Any + Send + Sync)>,
    ) -> bool {
        let _ = (native, stream, watched);
        false
    }

    /// What the end of the calling thread needs, now that it has leased on `stream`. With `Some`, that end is kept
    /// apart from the end of the process. It is asked by each lease that is not warm.
    #[doc(hidden)]
    fn thread_end(stream: &Self::Stream) -> Option<ThreadEnd<Self::Native>> {
        let _ = stream;
        None
    }

    /// Destroys a handle while its context is alive.
    ///
    /// # Errors
    /// The error is reported, and the handle counts as destroyed.
    fn destroy(native: &Self::Native, handle: Self::Handle) -> Result<(), Vendor<Self>>;

    /// Gives up a handle with no vendor call. By default it is forgotten, `Drop` and all.
    fn abandon(handle: Self::Handle) {
        std::mem::forget(handle);
    }

    /// Takes the place of `abandon` when the context is dead but the process goes on. It may free
    /// what outlives a context, with vendor calls that need none.
    fn salvage(handle: Self::Handle) {
        Self::abandon(handle);
    }
}

/// The platform error of a backend.
pub(crate) type Vendor<B> = <<B as Backend>::Native as Native>::Error;

/// The work that [`Backend::prepare`] must do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Prepare {
    /// Bind the handle to the stream.
    pub rebind: bool,
    /// Restore the default settings, because an earlier lease was marked dirty or a setup is about to
    /// run. That lease may have changed the handle's stream as well, so `rebind` is always set too.
    pub reset: bool,
}

/// Who releases a native object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Ownership {
    /// The caller does, after Leasehold has let go of it.
    Borrowed,
    /// Leasehold does, once.
    Owned,
}
