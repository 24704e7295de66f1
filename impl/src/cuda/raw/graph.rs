//! Tells whether a stream is capturing, and when the graphs that have captured a handle are gone.

use super::driver::{Object, RawStream};
use crate::{Result, call_driver};
use std::any::Any;
use std::cell::{Cell, RefCell};
use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::{Arc, Weak};

/// A capture that has begun and not ended.
#[derive(Clone, Copy)]
pub(super) struct Capture {
    /// The driver gives it only for a capture that has not been spoiled.
    id: u64,
    /// Null once the capture has been spoiled, and so will give no graph.
    graph: Object,
}

impl Capture {
    /// One that cannot be reached, because it is on another thread's per-thread stream.
    pub(super) const UNREACHABLE: Self = Self { id: 0, graph: null_mut() };

    /// The capture that `stream` is in. While a blocking stream captures, the legacy stream answers with
    /// an error, which spoils nothing.
    ///
    /// # Safety
    /// `stream` is alive.
    pub(super) unsafe fn of(stream: RawStream) -> Result<Option<Self>> {
        const ACTIVE: i32 = 1;
        let (mut status, mut id, mut graph) = (0, 0, null_mut());
        let (status_at, id_at, graph_at) = (&raw mut status, &raw mut id, &raw mut graph);
        // SAFETY: the stream is alive, and each pointer is writable or may be null.
        unsafe {
            call_driver!(cuStreamGetCaptureInfo_v2(
                stream,
                status_at,
                id_at,
                graph_at,
                null_mut(),
                null_mut()
            ))
        }?;
        Ok((status != 0)
            .then_some(Self { id, graph: if status == ACTIVE { graph } else { null_mut() } }))
    }

    pub(super) fn is_spoiled(self) -> bool {
        self.graph.is_null()
    }
}

type Owner = Arc<dyn Any + Send + Sync>;

/// What keeps one handle from other leases, on behalf of graphs.
#[derive(Default)]
pub(super) struct GraphHold {
    /// Each graph has a strong reference, through a user object.
    graphs: RefCell<Weak<()>>,
    /// Stands in for a graph that could not be given one.
    stand_in: Cell<Option<Arc<()>>>,
    latest_capture: Cell<Option<u64>>,
    /// The stream of the lease in progress, to be asked at its end, and what keeps that alive.
    pub(super) turn: Cell<Option<(RawStream, Option<Owner>)>>,
}

impl GraphHold {
    /// A reference that dies with the last of the graphs and their instances.
    pub(super) fn watch(&self) -> Weak<()> {
        self.graphs.borrow().clone()
    }

    #[inline]
    pub(super) fn is_held(&self) -> bool {
        self.graphs.borrow().strong_count() > 0
    }

    pub(super) fn is_held_by(&self, capture: Capture) -> bool {
        self.is_held() && self.latest_capture.get() == Some(capture.id)
    }

    pub(super) fn release(&self) {
        self.graphs.take();
        self.stand_in.take();
    }

    /// # Safety
    /// `capture` is unreachable, or has just been found on a stream that this thread is using.
    pub(super) unsafe fn add(&self, capture: Capture) {
        if self.is_held_by(capture) {
            return;
        }
        let reference = self.watch().upgrade().unwrap_or_default();
        self.graphs.replace(Arc::downgrade(&reference));
        self.latest_capture.set(Some(capture.id));
        // SAFETY: the graph lives at least until its capture ends.
        if capture.is_spoiled() || unsafe { give(capture.graph, Arc::clone(&reference)) }.is_err() {
            self.stand_in.set(Some(reference));
        }
    }
}

/// Has the driver drop `reference` once `graph`, its clones and its instances are gone and have ended.
///
/// # Safety
/// `graph` is alive.
unsafe fn give(graph: Object, reference: Arc<()>) -> Result<()> {
    /// The one flag that `cuUserObjectCreate` takes, and requires.
    const NO_DESTRUCTOR_SYNC: u32 = 1;

    /// Runs on a thread of the driver's, where no CUDA call is allowed.
    extern "system" fn let_go(reference: *mut c_void) {
        // SAFETY: this is called once, with the box from below.
        drop(unsafe { Box::<Arc<()>>::from_raw(reference.cast()) });
    }

    #[cfg(target_os = "linux")]
    crate::process::loaded::pin_leasehold();
    let (reference, mut object) = (Box::into_raw(Box::new(reference)).cast(), null_mut());
    // SAFETY: `object` is writable, the code of `let_go` stays loaded, and our own count is given up once.
    unsafe {
        call_driver!(cuUserObjectCreate(&raw mut object, reference, let_go, 1, NO_DESTRUCTOR_SYNC))
            .inspect_err(|_| let_go(reference))?;
        let retained = call_driver!(cuGraphRetainUserObject(graph, object, 1, 0));
        retained.and(call_driver!(cuUserObjectRelease(object, 1)))
    }
}
