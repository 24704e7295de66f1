//! The situations that the lifecycles must reach, or they show too little.

use crate::Platform;

macro_rules! milestones {
    ($($name:ident),*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub(crate) enum Milestone { $($name),* }

        const ALL: &[Milestone] = &[$(Milestone::$name),*];
    };
}

milestones! {
    Step, CutShort, Reused, TookFromLane, TookUnused, TookSpare, TookAny, TookAfterWindow, JoinedLane,
    PushedOut, Created, GrewWhenFull, GrewByWaiting, PastTwiceKeep, AtTwiceKeep, KeptForNested,
    KeptReserve, KeptShare, BackedOff, CreateFailed, DestroyFailed, Exhausted, WouldDeadlock, RanOut,
    ServedInOrder, NestedServed, TimedServed, ServedAfterFailure, ServedAfterHook, HookSpent,
    WaiterDismissed, CloserWaited, TimedOut, CallbackRan, EndedAtExit, LeaseInDestructor, Trimmed,
    Abandoned, ResetNoticed, Reopened, DropNoticed, EvictedOldest, KeysAllLeased, TrimmedOneLibrary,
    DefaultApplied, DefaultInherited, Reconfigured, PolicyFixed, DefaultRefused, OwnCameFirst,
    KeptPolicy, KeptOtherSetup, UndidSetup, OldHandleGotSetup, CapLowered, RetiredOnRelease,
    RetiredReused, RetiredTrimmed, KeptFloor, FloorCountedLease, CountedBytes, PoolLeased,
    PoolReconfigured, TrimmedPool, EndedWithPool, EndedAfterPool, OwnedPastKeep, OwnedUnderPerThread,
    OwnedFilledCap, CloserWaitedForOwned, OwnedReleased, ReleasedElsewhere, ReleasedElsewhereForWaiter
}

impl Milestone {
    pub(crate) fn required_on<P: Platform>() -> impl Iterator<Item = Self> {
        ALL.iter().copied().filter(|it| match it {
            Self::CutShort => false,
            Self::DropNoticed => P::WATCHED.is_some(),
            Self::KeptShare => P::DECLARED.is_none(),
            // It comes up some four times for each seed, and the rule is the core's alone.
            Self::RetiredReused => P::DECLARED.is_none(),
            Self::OwnedPastKeep
            | Self::OwnedUnderPerThread
            | Self::OwnedFilledCap
            | Self::CloserWaitedForOwned
            | Self::OwnedReleased
            | Self::ReleasedElsewhere
            | Self::ReleasedElsewhereForWaiter => P::SERVES_C,
            _ => true,
        })
    }
}
