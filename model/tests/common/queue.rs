//! The fake stream of the core's tests, the shuttle schedules and the random lifecycles.
//!
//! Each suite compiles this file itself, because shuttle's build of the core has a `Stream` trait
//! of its own.

#![allow(dead_code, reason = "no suite uses every kind")]

use leasehold_model::{Stream, StreamId};
use std::any::Any;
use std::sync::{Arc, Weak};

/// Every kind of stream.
#[derive(Clone, Debug)]
pub enum Queue {
    Default,
    Created(Arc<u8>),
    /// Named by a number, since an address would differ in a replay. It ends with its `Arc`, if
    /// it has one.
    Numbered(usize, Option<Arc<u8>>),
    Raw(usize),
    PerThread,
}

impl Queue {
    pub fn new() -> Self {
        Self::Created(Arc::new(0))
    }
}

impl Stream for Queue {
    fn id(&self) -> StreamId {
        match self {
            Self::Default => ().id(),
            Self::Created(stream) => stream.id(),
            Self::Numbered(number, _) => StreamId::Pinned(*number),
            Self::Raw(address) => StreamId::Unpinned(*address),
            Self::PerThread => StreamId::PerThread,
        }
    }

    fn watch(&self) -> Option<Weak<dyn Any + Send + Sync>> {
        match self {
            Self::Created(stream) | Self::Numbered(_, Some(stream)) => stream.watch(),
            _ => ().watch(),
        }
    }
}
