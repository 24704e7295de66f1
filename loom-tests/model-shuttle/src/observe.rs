//! A view of a context's private state, for shuttle tests. Nothing in the core calls it.

use crate::context::state::{Fate, Phase, State};
use crate::sync::control::{probe, thread_named};
use crate::{Context, Native};
use std::any::Any;

/// A copy of what a context's lock guards.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Guarded {
    /// The name of the phase.
    pub phase: &'static str,
    /// The thread that the `Finishing` phase names.
    pub finisher: Option<usize>,
    /// The name of the fate.
    pub fate: &'static str,
    /// The word of each listed slot.
    pub listed: Vec<usize>,
    /// The threads that are ending unlisted slots.
    pub ending: Vec<usize>,
}

impl Guarded {
    /// Reads the data of a mutex, if that is the lock of a context of platform `N`.
    pub fn read<N: Native>(data: &dyn Any) -> Option<Self> {
        let state = data.downcast_ref::<State<N>>()?;
        let (phase, finisher) = match state.phase {
            Phase::Open => ("Open", None),
            Phase::Closing => ("Closing", None),
            Phase::Finishing(thread) => ("Finishing", thread_named(thread.bits())),
            Phase::Closed => ("Closed", None),
        };
        let fate = match state.fate {
            Fate::Destroy => "Destroy",
            Fate::Abandon => "Abandon",
            Fate::Exit => "Exit",
        };
        let listed =
            probe(|| state.libraries.iter().flat_map(|library| library.peek()).for_each(drop));
        let ending =
            state.callers.iter().filter_map(|thread| thread_named(thread.bits())).collect();
        Some(Self { phase, finisher, fate, listed, ending })
    }
}

/// Stands in for the end of the process, once a schedule is over: a context that the exit gate has
/// shut stays in its table, and millions of those would fill the memory.
pub fn unlist<N: Native>(context: &Context<N>) {
    if let Some(registration) = &context.0.registration {
        registration.table.remove(&context.0);
    }
}
