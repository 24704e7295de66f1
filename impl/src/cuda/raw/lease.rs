//! A lease of any kind of handle, with what must happen on its stream as it begins and ends.

use super::backend::{Kind, Pooled, Pooling};
use super::cancel::NoCancel;
use super::driver::RawStream;
use super::graph::{Capture, GraphHold};
use super::stream::{LeaseStream, PER_THREAD, is_legacy};
use super::thread::{PushedContext, RelaxedCapture};
use crate::{Error, Result};
use leasehold_model::{Aside, Native, Stream};
use std::mem::ManuallyDrop;
use std::ptr::{self, null_mut};

/// The core's lease of a handle of `K`.
pub type CoreLease<K> = leasehold_model::Lease<Pooling<K>>;

/// The exclusive use of a handle. If that owns scratch memory, the lease's work comes after that of the
/// lease before. If a graph has captured it, it is kept from the leases that would harm that graph.
#[derive(Debug)]
pub struct Lease<K: Kind>(pub CoreLease<K>);

impl<K: Kind> Lease<K> {
    /// Leases through `request`, again if a graph still needs the handle that came.
    ///
    /// # Safety
    /// `request` leases for `stream`, and leaves its context current. Unless `stream` has a watch or is
    /// built in, it outlives the result.
    #[inline(always)]
    pub unsafe fn new(
        stream: &K::Stream,
        request: impl Fn() -> Result<CoreLease<K>, leasehold_model::Error<Error>>,
    ) -> Result<Self> {
        loop {
            let this = Self(request().map_err(Error::from_core)?);
            let Some(hold) = this.hold() else { return Ok(this) };
            // SAFETY: the context is current, and the caller vouches for the stream.
            if this.call_at_once(|_| unsafe { this.begin(hold, stream.raw()) })?? {
                // A lease that only borrows its stream can be dropped after the borrow has ended.
                // A built-in stream has no watch, and lives as long as its context.
                let watch = stream.watch().or_else(|| this.0.native().owner());
                hold.turn.set(Some((stream.raw(), watch.and_then(|it| it.upgrade()))));
                return Ok(this);
            }
        }
    }

    #[inline(always)]
    fn hold(&self) -> Option<&GraphHold> {
        // The constant lets this compile to nothing for most libraries.
        let is_plain = K::DECLARED.is_some_and(|it| !it.owns_scratch && !it.carries_capture);
        if is_plain { None } else { self.0.handle().graph_hold.as_ref() }
    }

    /// Says whether the lease may use its handle.
    ///
    /// # Safety
    /// The context is current, and `stream` is a live one of it.
    unsafe fn begin(&self, hold: &GraphHold, stream: RawStream) -> Result<bool> {
        let Some(order) = &self.0.handle().scratch_order else { return Ok(true) };
        // SAFETY: passed on from the caller.
        unsafe {
            let capture = Capture::of(stream)?;
            if hold.is_held() && !capture.is_some_and(|it| hold.is_held_by(it)) {
                self.0.set_aside(Aside::ForNobody, hold.watch());
                return Ok(false);
            }
            // The capture may end before the lease does.
            self.hold_scratch(hold, capture);
            order.begin(stream, capture).map(|()| true)
        }
    }

    /// # Safety
    /// `capture` has just been found on the lease's stream.
    unsafe fn hold_scratch(&self, hold: &GraphHold, capture: Option<Capture>) {
        if let Some(capture) = capture.filter(|it| !it.is_spoiled()) {
            // SAFETY: passed on from the caller.
            unsafe { hold.add(capture) };
            self.0.set_aside(Aside::ForItsStream, hold.watch());
        }
    }

    /// Sees a capture that has begun since the lease did, and may end before it does. Call it where the
    /// lease's context has just been entered.
    #[inline(always)]
    pub(crate) fn note_capture(&self) {
        if let Some(hold) = self.hold().filter(|_| self.0.handle().scratch_order.is_some())
            && let Some(turn) = hold.turn.take()
        {
            // SAFETY: the turn's stream is alive. Only the legacy stream can fail here, and it never captures.
            unsafe { self.hold_scratch(hold, Capture::of(turn.0).unwrap_or(None)) };
            hold.turn.set(Some(turn));
        }
    }

    /// Does now what dropping the lease would do on its stream. It leaves the thread's context as it is.
    #[inline(always)]
    pub fn finish(&self) {
        if let Some(hold) = self.hold()
            && let Some((stream, _kept)) = hold.turn.take()
        {
            // SAFETY: the stream is kept, or outlives the lease. If the call is refused, the handle is
            // never leased again.
            drop(self.0.call_at_once(|_| unsafe { self.end(hold, Some(stream), true) }));
        }
    }

    /// The core's lease, to be put back into a `Lease` on this thread, or else given to
    /// [`end_elsewhere`](Self::end_elsewhere).
    #[inline(always)]
    pub fn into_core(self) -> CoreLease<K> {
        // SAFETY: the one field is read once, and `self` is not dropped.
        unsafe { ptr::read(&raw const ManuallyDrop::new(self).0) }
    }

    /// Lets the holder bind the handle to any stream, and lets the lease's own stream end. So this waits for
    /// the work of earlier leases on the handle's scratch memory. Call it straight after the lease has begun.
    pub fn leave_stream(&self) -> Result<()> {
        if let Some(order) = &self.0.handle().scratch_order {
            // SAFETY: the lease has just made its context current.
            self.call_at_once(|_| unsafe { order.wait() })??;
        }
        drop(self.hold().map(|hold| hold.turn.take()));
        Ok(())
    }

    /// Ends a lease that has left its stream, or that began on another thread.
    pub fn end_elsewhere(core: CoreLease<K>) {
        let this = Self(core);
        let Some(hold) = this.hold() else { return };
        let turn = hold.turn.take();
        let stream = turn.as_ref().map(|&(stream, _)| stream);
        if this.0.handle().scratch_order.is_some() || stream.is_some() {
            // SAFETY: as in `finish`.
            drop(this.0.call_at_once(|_| unsafe { this.end(hold, stream, false) }));
        }
    }

    /// With no `stream`, the lease's work may be on any. `began_here` says whether it began on this thread.
    ///
    /// # Safety
    /// `stream` follows the lease's work, and is alive if its context is.
    unsafe fn end(
        &self,
        hold: &GraphHold,
        stream: Option<RawStream>,
        began_here: bool,
    ) -> Result<()> {
        let (native, _whole) = (self.0.native(), NoCancel::new());
        // SAFETY: the lease keeps its context from being released, and the push makes that current.
        unsafe {
            let _pushed = match native.is_current() {
                true => None,
                false if native.is_alive() => Some(PushedContext::new(native.raw())?),
                false => return Ok(()),
            };
            let order = self.0.handle().scratch_order.as_ref();
            let Some(stream) = stream else {
                let _relaxed = RelaxedCapture::new()?;
                return order.map_or(Ok(()), |order| order.end_anywhere());
            };
            if stream.addr() == PER_THREAD && !began_here {
                // This thread cannot name another's per-thread stream. But work on the legacy stream follows
                // it, and asking about the legacy stream fails if it may be capturing.
                let (_relaxed, capture) = (RelaxedCapture::new()?, Capture::of(null_mut()));
                order.inspect(|order| order.end(null_mut(), &capture));
                if capture.is_err() {
                    if !hold.is_held() {
                        hold.add(Capture::UNREACHABLE);
                    }
                    let aside = order.map_or(Aside::WhileItsStreamLives, |_| Aside::ForNobody);
                    self.0.set_aside(aside, hold.watch());
                }
            } else if let Some(order) = order {
                let (_relaxed, capture) = (RelaxedCapture::new()?, Capture::of(stream));
                order.end(stream, &capture);
                self.hold_scratch(hold, capture?);
            } else if !is_legacy(stream)
                && let Some(capture) = Capture::of(stream)?
            {
                hold.add(capture);
                self.0.set_aside(Aside::WhileItsStreamLives, hold.watch());
            } else if hold.is_held() {
                // This is the stream that was capturing, or that stream is gone.
                hold.release();
                self.0.set_aside(Aside::ForItsStream, hold.watch());
            }
        }
        Ok(())
    }

    /// Runs `routine` with the lease's context checked and current, in relaxed capture mode.
    #[inline]
    pub fn call<R>(&self, routine: impl FnOnce(&K::Handle) -> R) -> Result<R> {
        let noting = |handle: &_| {
            self.note_capture();
            relaxed(handle, routine)
        };
        self.0.call(noting).map_err(Error::from_core)?
    }

    /// Like [`call`](Self::call), straight after the lease has begun, which has checked the context.
    #[inline]
    pub fn call_at_once<R>(&self, routine: impl FnOnce(&K::Handle) -> R) -> Result<R> {
        self.0.call_at_once(|handle| relaxed(handle, routine)).map_err(Error::from_core)?
    }
}

#[inline(always)]
fn relaxed<K: Kind, R>(handle: &Pooled<K>, routine: impl FnOnce(&K::Handle) -> R) -> Result<R> {
    RelaxedCapture::new().map(|_relaxed| routine(&handle.vendor))
}

impl<K: Kind> Drop for Lease<K> {
    #[inline(always)]
    fn drop(&mut self) {
        self.finish();
    }
}
