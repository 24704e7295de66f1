//! A list that only grows, and has no lock. A forked child runs exit handlers too, and could find a lock taken.

use std::ptr::null_mut;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

pub(super) struct List<T>(AtomicPtr<Node<T>>);

struct Node<T> {
    value: T,
    older: *mut Node<T>,
}

impl<T: Sync + 'static> List<T> {
    pub(super) const fn new() -> Self {
        Self(AtomicPtr::new(null_mut()))
    }

    pub(super) fn push(&self, value: T) -> &'static T {
        let node = Box::into_raw(Box::new(Node { value, older: null_mut() }));
        // SAFETY: the node is never freed, and is written only before it is in the list.
        unsafe {
            // Release: publishes the node, and continues the publication of the older ones.
            // Relaxed: the older node is not read here.
            _ = self.0.fetch_update(Release, Relaxed, |older| {
                (*node).older = older;
                Some(node)
            });
            &(*node).value
        }
    }

    pub(super) fn newest_first(&self) -> impl Iterator<Item = &'static T> + use<T> {
        // SAFETY: a node in the list is never changed or freed.
        let at = |node: *mut Node<T>| unsafe { node.as_ref() };
        // Acquire: pairs with `push`.
        std::iter::successors(at(self.0.load(Acquire)), move |it| at(it.older)).map(|it| &it.value)
    }
}
