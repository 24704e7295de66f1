//! The warm lease, which takes a slot from the thread's cache with no lock and no allocation.
//!
//! Inlining is forced along this path, because passing its values through memory doubles its cost.

use crate::slot::{Held, Slot};
use crate::thread::{self, Binding, Label, Lookup, Scope, Visit};
use crate::want::Want;
use crate::{Backend, Stream};

#[inline(always)]
pub(crate) fn take_cached<B: Backend>(
    scope: Scope,
    address: usize,
    want: Want<B>,
) -> Option<Held<B>> {
    if want.is_owned {
        return None;
    }
    let (stream, key_hash) = (Binding::new(want.stream.id()), want.hash());
    let wanted = Lookup { scope, label: Label { address, stream, key_hash } };
    match thread::visit_recent(wanted, visitor(want.key, stream)) {
        None => take_other(scope, (address, key_hash), want.key, stream),
        held => held,
    }
}

#[cold]
#[inline(never)]
fn take_other<B: Backend>(
    scope: Scope,
    (address, key_hash): (usize, u64),
    key: &B::Key,
    stream: Binding,
) -> Option<Held<B>> {
    let wanted = Lookup { scope, label: Label { address, stream, key_hash } };
    let visitor = visitor(key, stream);
    thread::visit_others(wanted, visitor).or_else(|| thread::visit_overflow(wanted, visitor))
}

/// Only a slot's holder can read its stream and its key, so the slot is taken first. If it turns
/// out not to suit, it is dropped, and so given back, which takes the lock if it was frozen meanwhile.
#[inline(always)]
fn visitor<B: Backend>(
    key: &B::Key,
    stream: Binding,
) -> impl Fn(&Slot<B>) -> Visit<Held<B>> + Copy {
    #[inline(always)]
    move |slot| match Held::try_take(slot) {
        Some(held) if held.stream() != stream => Visit::Stale,
        Some(held) if held.key() == key => Visit::Taken(held),
        _ => Visit::Missed,
    }
}
