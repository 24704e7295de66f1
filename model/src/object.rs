//! A native object that closes when its last user lets go.

use crate::context::SharedContext;
use crate::deadline::{Deadline, Patience};
use crate::error::Outcome;
use crate::library_id::Which;
use crate::sync::Counted;
use crate::want::Want;
use crate::{Backend, CloseToken, Error, Lease, Native, Ownership, Stats};
use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

/// A reference-counted wrapper of a native object, which keeps its parents `P` alive.
///
/// Clones count here, never in the driver. The last drop closes the object just as
/// [`Context::close`](crate::Context::close) would: pooled handles, callbacks, the release if it is
/// owned, and then the parents. That drop never waits, and has nobody to report a failure to.
pub struct Object<N: Native, P = ()>(Counted<Inner<N, P>>);

struct Inner<N: Native, P> {
    context: Arc<SharedContext<N>>,
    /// Dropped after `Inner::drop` has released the child (guarantee Owned).
    parents: P,
}

impl<N: Native, P> Drop for Inner<N, P> {
    fn drop(&mut self) {
        // There is nothing to wait for: a lease or a trim would still have a clone of this
        // object, and no exiting thread destroys a pooled handle.
        drop(self.context.close(Deadline::Never));
    }
}

impl<N: Native, P> Object<N, P> {
    /// Wraps `native` without retaining it.
    pub fn new(native: N, ownership: Ownership, parents: P) -> Self {
        let watch = native.owner();
        let context = SharedContext::new((native, watch), ownership, None, None, &[]);
        Self(Counted::new(Inner { context, parents }))
    }

    /// The native object, which is not released while this wrapper lives.
    #[inline]
    pub fn native(&self) -> &N {
        &self.0.context.native
    }

    /// What this object keeps alive.
    #[inline]
    pub fn parents(&self) -> &P {
        &self.0.parents
    }

    /// Leases a handle that lives in this object, under [`Policy::pooled`](crate::Policy::pooled).
    /// It never waits: if every handle is in use, it creates another. The lease keeps the object alive;
    /// an idle handle does not.
    ///
    /// # Errors
    /// The backend's failure, or [`Error::Closed`] if the native object has died.
    #[inline]
    pub fn lease<B: Backend<Native = N>>(
        &self,
        key: &B::Key,
        stream: &B::Stream,
    ) -> Outcome<ObjectLease<B, P>, N> {
        let lease = Lease::new(self.0.context.acquire(Want::new(key, stream, Patience::NONE))?);
        Ok(ObjectLease { lease, object: self.clone() })
    }

    /// Has the last drop run `callback` before the release. The newest runs first.
    /// A callback that owns a clone of this object keeps it open for ever.
    ///
    /// # Errors
    /// [`Error::Closed`] if the native object has died.
    pub fn on_close(&self, callback: impl FnOnce() + Send + 'static) -> Outcome<CloseToken, N> {
        self.0.context.on_close(callback)
    }

    /// Destroys the idle handles, and returns their number.
    pub fn trim(&self) -> usize {
        self.0.context.trim(Which::All, 0)
    }

    /// The counts of this object's handles.
    pub fn stats(&self) -> Stats<Error<N::Error>> {
        self.0.context.stats(Which::All)
    }
}

impl<N: Native, P> Clone for Object<N, P> {
    #[inline]
    fn clone(&self) -> Self {
        Self(Counted::clone(&self.0))
    }
}

impl<N: Native + fmt::Debug, P> fmt::Debug for Object<N, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Object").field(self.native()).field(&self.0.context.ownership).finish()
    }
}

/// A [`Lease`] that keeps its [`Object`] alive.
#[must_use = "dropping a lease gives the handle back"]
pub struct ObjectLease<B: Backend, P = ()> {
    /// Dropped first, so that a last drop of the object finds the handle idle.
    lease: Lease<B>,
    object: Object<B::Native, P>,
}

impl<B: Backend, P> ObjectLease<B, P> {
    /// The object that the handle lives in.
    pub fn object(&self) -> &Object<B::Native, P> {
        &self.object
    }
}

impl<B: Backend, P> Deref for ObjectLease<B, P> {
    type Target = Lease<B>;

    #[inline]
    fn deref(&self) -> &Lease<B> {
        &self.lease
    }
}

impl<B: Backend, P> fmt::Debug for ObjectLease<B, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.lease.fmt(f)
    }
}
