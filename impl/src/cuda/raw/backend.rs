//! The core's one `Backend` for CUDA, over any kind of handle.

use super::cancel::NoCancel;
use super::contexts::TABLE;
use super::driver::RawStream;
use super::exit;
use super::graph::GraphHold;
use super::native::NativeContext;
use super::scratch::ScratchOrder;
use super::stream::{self, LeaseStream};
use super::thread::{PushedContext, RelaxedCapture};
use crate::process::{Code, guard};
use crate::{Error, Result, call_driver};
use leasehold_model::{Backend, Prepare, Sharing, Stream, StreamId, ThreadEnd};
use std::any::Any;
use std::cell::Cell;
use std::hash::Hash;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ptr::null_mut;
use std::sync::{Mutex, PoisonError};

pub(crate) const MIB: usize = 1 << 20;

/// What a library's first create may need besides its handle, to load its code.
const LOADING_ROOM: usize = 128 * MIB;

/// What a library says of its handles. The constants of `cuda::Library` describe each field.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs)]
pub struct Declared {
    pub device_memory: usize,
    pub streams_per_handle: usize,
    pub create_starves: bool,
    pub owns_scratch: bool,
    pub carries_capture: bool,
}

impl Declared {
    /// What holds for a library that says nothing.
    pub const DEFAULT: Self = Self {
        device_memory: 64 * MIB,
        streams_per_handle: 2,
        create_starves: false,
        owns_scratch: false,
        carries_capture: false,
    };
}

/// A kind of handle, as an adapter presents it. Each item is like the one of that name in
/// `cuda::Library` or in the core's `Backend`.
///
/// # Safety
/// As for `cuda::Library`, and so for each function.
#[expect(missing_docs)]
pub unsafe trait Kind: 'static {
    const NAME: &'static str;
    /// If so, `prepare` must itself put the thread in relaxed capture mode, for the rest of the lease.
    const LENDS_BARE_HANDLES: bool = false;
    /// `None` if that depends on the key.
    const DECLARED: Option<Declared>;
    type Key: Hash + Eq + Clone + Send + Sync + 'static;
    type Handle: 'static;
    type Stream: LeaseStream + ?Sized;

    fn library_of(_: &Self::Key) -> (u128, &'static str) {
        (0, Self::NAME)
    }

    /// Asked by each cold lease, before it takes any lock.
    fn declared(_: &Self::Key) -> Declared {
        Self::DECLARED.unwrap_or(Declared::DEFAULT)
    }

    /// An address in the file that holds the library's code.
    fn code(_: &Self::Key) -> Option<usize> {
        None
    }

    unsafe fn create(key: &Self::Key, stream: Option<&Self::Stream>) -> Result<Self::Handle>;

    unsafe fn prepare(it: &mut Self::Handle, stream: &Self::Stream, needs: Prepare) -> Result<()>;

    unsafe fn destroy(handle: Self::Handle) -> Result<()>;

    unsafe fn salvage(handle: Self::Handle);
}

/// The backend that pools the handles of `K`.
#[derive(Debug)]
pub struct Pooling<K>(PhantomData<K>);

/// A library's handle as the pool stores it. Only the library ever drops the handle inside.
#[expect(missing_debug_implementations)]
pub struct Pooled<K: Kind> {
    /// The library's own handle.
    pub vendor: ManuallyDrop<K::Handle>,
    /// Null unless its create asked for one.
    private_stream: RawStream,
    pub(super) scratch_order: Option<ScratchOrder>,
    /// Present if the handle owns scratch memory, or carries a capture.
    pub(super) graph_hold: Option<GraphHold>,
}

// SAFETY: `Kind` promises that its handle can change threads, and so can the driver's objects.
unsafe impl<K: Kind> Send for Pooled<K> {}

thread_local! {
    /// While this thread is inside a library's create: the new handle's private stream, or null.
    static PRIVATE_STREAM: Cell<Option<RawStream>> = const { Cell::new(None) };
}

/// Inside a library's create, gives a stream that is destroyed together with the new handle. Anywhere
/// else it gives `None`.
pub fn private_stream() -> Result<Option<RawStream>> {
    if PRIVATE_STREAM.get() == Some(null_mut()) {
        PRIVATE_STREAM.set(Some(stream::create()?));
    }
    Ok(PRIVATE_STREAM.get())
}

impl<K: Kind> Pooled<K> {
    /// # Safety
    /// `context` stays alive during the call, and `stream` is one of its streams.
    unsafe fn new(
        context: &NativeContext,
        key: &K::Key,
        stream: Option<&K::Stream>,
    ) -> Result<Self> {
        let Declared { owns_scratch, carries_capture, .. } = K::declared(key);
        let near = Code::Near((K::create as *const ()).addr());
        // SAFETY: the push makes the context current, and what is destroyed here is new.
        unsafe {
            let _guards = (PushedContext::new(context.raw())?, RelaxedCapture::new()?);
            // A create may lease from another library, and so contain another create.
            let _outer = scopeguard::guard(PRIVATE_STREAM.replace(Some(null_mut())), |outer| {
                drop(stream::destroy(PRIVATE_STREAM.replace(outer).unwrap_or_default()));
            });
            let code = K::code(key).map_or(near, Code::At);
            let handle = guard::cover_around(code, || K::create(key, stream));
            let vendor = ManuallyDrop::new(handle?);
            let scratch_order = match owns_scratch.then(|| ScratchOrder::new()).transpose() {
                Ok(order) => order,
                Err(error) => {
                    drop(K::destroy(ManuallyDrop::into_inner(vendor)));
                    return Err(error);
                }
            };
            let graph_hold = (owns_scratch || carries_capture).then(GraphHold::default);
            let private_stream = PRIVATE_STREAM.take().unwrap_or_default();
            Ok(Self { vendor, private_stream, scratch_order, graph_hold })
        }
    }
}

impl<K: Kind> Backend for Pooling<K> {
    const NAME: &'static str = K::NAME;
    const LENDS_BARE_HANDLES: bool = K::LENDS_BARE_HANDLES;
    type Native = NativeContext;
    type Key = K::Key;
    type Handle = Pooled<K>;
    type Stream = K::Stream;

    fn library_of(key: &K::Key) -> (u128, &'static str) {
        K::library_of(key)
    }

    fn sharing(key: &K::Key) -> Sharing {
        // This may need the loader's lock. If it were left to the create, other leases would wait for that too.
        if !TABLE.is_forked() {
            guard::cover_new_libraries();
        }
        let it = K::declared(key);
        let streams = if it.owns_scratch { usize::MAX } else { it.streams_per_handle };
        let sharing = Sharing::new().streams(streams).device_memory(it.device_memory);
        sharing.create_starves(it.create_starves)
    }

    fn create(context: &NativeContext, key: &K::Key) -> Result<Pooled<K>> {
        // SAFETY: the core keeps the context alive during a create (guarantee Ordered).
        unsafe { Pooled::new(context, key, None) }
    }

    fn create_on(context: &NativeContext, key: &K::Key, stream: &K::Stream) -> Result<Pooled<K>> {
        // SAFETY: as in `create`, and the lease's caller has checked the stream's context.
        unsafe { Pooled::new(context, key, Some(stream)) }
    }

    /// The memory of the creates is part of `bytes`, because `sharing` declares it.
    fn has_room(_: &NativeContext, _: usize, bytes: usize) -> bool {
        free_memory().is_none_or(|free| free >= bytes)
    }

    /// Not every library says so in its status: cuSOLVER reports an internal error.
    fn explain_out_of_memory(
        _: &NativeContext,
        error: &mut Error,
        idle: &dyn Fn() -> usize,
    ) -> bool {
        let (free, each) = (free_memory(), K::DECLARED.unwrap_or(Declared::DEFAULT).device_memory);
        if free.is_some_and(|free| free < each.saturating_add(LOADING_ROOM))
            || error.is_out_of_memory()
        {
            error.blame_memory(free.map(|free| free / MIB), idle());
        }
        error.is_out_of_memory()
    }

    /// The handle stays reachable, as in a static cache, so that a leak checker does not fail the exit.
    fn abandon(handle: Pooled<K>) {
        static ABANDONED: Mutex<Vec<Box<dyn Send>>> = Mutex::new(Vec::new());
        ABANDONED.lock().unwrap_or_else(PoisonError::into_inner).push(Box::new(handle));
    }

    fn salvage(handle: Pooled<K>) {
        let _whole = NoCancel::new();
        // SAFETY: the handle came from `create`.
        unsafe { K::salvage(ManuallyDrop::into_inner(handle.vendor)) }
    }

    #[inline]
    fn prepare(
        _: &NativeContext,
        it: &mut Pooled<K>,
        stream: &K::Stream,
        needs: Prepare,
    ) -> Result<()> {
        let _relaxed = if K::LENDS_BARE_HANDLES { None } else { Some(RelaxedCapture::new()?) };
        // SAFETY: the core has just made the context current, and the lease's caller has checked or
        // promised that the stream belongs to it.
        unsafe { K::prepare(&mut it.vendor, stream, needs) }
    }

    fn has_work(
        context: &NativeContext,
        id: StreamId,
        watched: Option<&(dyn Any + Send + Sync)>,
    ) -> bool {
        let stream = stream::raw_of::<K::Stream>(id, watched.map(|it| it as _));
        // SAFETY: the core keeps the context and a watched stream alive, and any other outlives its lease.
        stream.is_some_and(|stream| unsafe { exit::has_work(context, stream) })
    }

    fn thread_end(stream: &K::Stream) -> Option<ThreadEnd<NativeContext>> {
        (stream.id() == StreamId::PerThread).then(|| exit::thread_end(stream.allocates_in_order()))
    }

    fn destroy(context: &NativeContext, handle: Pooled<K>) -> Result<()> {
        let _whole = NoCancel::new();
        // SAFETY: the core has just checked that the context is alive, and keeps it alive during
        // the destroy (guarantee Ordered). The push makes it current.
        unsafe {
            let _guards = (PushedContext::new(context.raw())?, RelaxedCapture::new()?);
            let finished = handle.scratch_order.map_or(Ok(()), |order| order.finish());
            let destroyed = K::destroy(ManuallyDrop::into_inner(handle.vendor));
            destroyed.and(finished).and(stream::destroy(handle.private_stream))
        }
    }
}

/// The free bytes on the current context's device, if the driver will say.
fn free_memory() -> Option<usize> {
    let (_relaxed, mut free, mut total) = (RelaxedCapture::new().ok()?, 0, 0);
    // SAFETY: both numbers are writable.
    unsafe { call_driver!(cuMemGetInfo_v2(&raw mut free, &raw mut total)) }.ok().map(|()| free)
}
