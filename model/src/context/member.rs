//! A slot as its pool lists it, with the streams that use its handle.

use crate::slot::AnySlot;
use crate::thread::{Binding, watch_thread};
use crate::{Native, Stream};
use std::any::Any;
use std::sync::{Arc, Weak};

/// How many streams can share a handle at no cost. With three, cuBLAS is slower and changes bits.
const SEATS: usize = 2;
/// The most streams that a handle remembers. Some kinds of stream are never seen to end.
const MAX_RESIDENTS: usize = 64;

/// A stream's name, and the means to tell when that stream is gone.
#[derive(Clone)]
pub(super) struct KnownStream {
    pub(super) binding: Binding,
    watch: Option<Weak<dyn Any + Send + Sync>>,
}

impl KnownStream {
    pub(super) fn new<S: Stream + ?Sized>(stream: &S) -> Self {
        let binding = Binding::new(stream.id());
        let watch = match binding {
            Binding::Thread(_) => Some(watch_thread()),
            _ => stream.watch(),
        };
        Self { binding, watch }
    }

    /// The checkers do not see this read, and need not: either answer is safe, since it only
    /// ranks slots that the caller must still take.
    pub(super) fn is_gone(&self) -> bool {
        self.watch.as_ref().is_some_and(|watch| watch.strong_count() == 0)
    }
}

pub(super) struct Member<N: Native> {
    pub(super) slot: Arc<dyn AnySlot<N>>,
    /// The stream that the handle was last given to.
    pub(super) stream: KnownStream,
    /// The streams that come back to this handle. A stream has at most one such *home* in a pool.
    residents: Vec<KnownStream>,
    /// Streams whose home is another handle, and that use this one while it has a seat to spare.
    guests: Vec<KnownStream>,
    /// Its owner under `per_thread` has exited, so the slot ends when it is given back.
    pub(super) orphan: bool,
}

impl<N: Native> Member<N> {
    pub(super) fn new(slot: Arc<dyn AnySlot<N>>, stream: KnownStream) -> Self {
        Self { slot, stream, residents: Vec::new(), guests: Vec::new(), orphan: false }
    }

    pub(super) fn is(&self, slot: &dyn AnySlot<N>) -> bool {
        std::ptr::addr_eq(Arc::as_ptr(&self.slot), slot)
    }

    fn users(&self) -> impl Iterator<Item = &KnownStream> {
        self.residents.iter().chain(&self.guests)
    }

    pub(super) fn is_home_of(&self, stream: Binding) -> bool {
        self.residents.iter().any(|resident| resident.binding == stream)
    }

    /// Whether `stream` is a resident or a guest.
    pub(super) fn seats(&self, stream: Binding) -> bool {
        self.users().any(|user| user.binding == stream)
    }

    /// Whether no live stream besides `stream` is a resident or a guest.
    pub(super) fn is_free_for(&self, stream: Binding) -> bool {
        self.users().all(|user| user.binding == stream || user.is_gone())
    }

    pub(super) fn has_spare_seat(&self) -> bool {
        self.residents.len() + self.guests.len() < SEATS
    }

    pub(super) fn is_overfull(&self) -> bool {
        self.residents.len() > SEATS
    }

    /// The number of residents.
    pub(super) fn load(&self) -> usize {
        self.residents.len()
    }

    pub(super) fn forget_gone_streams(&mut self) {
        self.residents.retain(|resident| !resident.is_gone());
        self.guests.retain(|guest| !guest.is_gone());
    }

    /// Treats `stream` as gone. Says whether the handle was last given to it.
    pub(super) fn forget_stream(&mut self, stream: Binding) -> bool {
        self.move_out(stream);
        self.guests.retain(|guest| guest.binding != stream);
        let is_bound = self.stream.binding == stream;
        if is_bound {
            self.stream.watch = Some(Weak::<()>::new());
        }
        is_bound
    }

    pub(super) fn move_in(&mut self, stream: &KnownStream) {
        self.guests.retain(|guest| guest.binding != stream.binding);
        if !self.has_spare_seat() {
            self.guests.pop();
        }
        if self.residents.len() == MAX_RESIDENTS {
            self.residents.remove(0);
        }
        self.residents.push(stream.clone());
    }

    pub(super) fn move_out(&mut self, stream: Binding) {
        self.residents.retain(|resident| resident.binding != stream);
    }

    pub(super) fn add_guest(&mut self, stream: &KnownStream) {
        if self.has_spare_seat() && !self.seats(stream.binding) {
            self.guests.push(stream.clone());
        }
    }
}
