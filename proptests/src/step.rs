//! Lifecycles, and how they are drawn. Any step may come in any state, so that any part of a
//! lifecycle is one too, and failures shrink well. A step with nothing to act on is passed over.

use crate::terms::{
    ALL_STREAMS, Call, DEVICES, Declared, Fault, Hook, Keeping, Library, Memory, Patience, Rule,
    STREAMS, Settings, WORKERS,
};
use proptest::prelude::*;

#[derive(Clone, Debug)]
pub(crate) struct Lifecycle {
    /// What each device's entries get when they are opened. With `None` they keep the default.
    pub(crate) settings: [[Option<Settings>; 2]; DEVICES],
    pub(crate) declared: [Declared; 2],
    /// What each library's pools of one's own begin with.
    pub(crate) pool_settings: [Settings; 2],
    /// How many steps in four mean such a pool, and how many leases in four are owned.
    pub(crate) share_of_pools: usize,
    pub(crate) share_of_owned: usize,
    /// How the other leases are kept.
    pub(crate) keeping: Keeping,
    pub(crate) steps: Vec<Step>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Step {
    /// Who acts. A worker without a thread gets a new one; one that is waiting does nothing.
    pub(crate) worker: usize,
    pub(crate) device: usize,
    pub(crate) value: Value,
    pub(crate) action: Action,
}

impl Step {
    /// The leases of its sweep, if it has one, and then the step itself.
    pub(crate) fn parts(self) -> Vec<Self> {
        let Action::Lease { target, way, sweep, .. } = self.action else { return vec![self] };
        let targets = (0..sweep).map(|it| Target { stream: StreamKind::Created(it), ..target });
        let leases = targets.map(|target| Action::Lease { target, way, hold: false, sweep: 0 });
        leases.map(|action| Self { action, ..self }).chain([self]).collect()
    }
}

/// Which of the device's `Context` values a step uses.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Value {
    /// The table's answer now, which reopens a closed context and notices a reset.
    Opened,
    Newest,
    Previous,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum StreamKind {
    Default,
    PerThread,
    Created(usize),
}

/// A library's pool of one's own if `roll` is below the lifecycle's share, and else that of the process.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Whose {
    pub(crate) library: Library,
    pub(crate) roll: usize,
}

/// Whose handle is wanted, and for which stream.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Target {
    pub(crate) whose: Whose,
    pub(crate) key: u8,
    pub(crate) stream: StreamKind,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Way {
    pub(crate) patience: Patience,
    pub(crate) by_address: bool,
    /// A window takes real time, so most waits that could last until one ends are cut short.
    pub(crate) may_linger: bool,
    pub(crate) change_settings: bool,
    /// The lease is owned if this is below the lifecycle's share.
    pub(crate) roll: usize,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Action {
    /// Unless `hold`, a release follows. A worker that holds a lease nests the next.
    Lease {
        target: Target,
        way: Way,
        hold: bool,
        /// This many created streams take a lease each, in turn, before the target's does.
        sweep: usize,
    },
    Release {
        which: usize,
    },
    /// Ends a lease of some running worker by its ticket.
    ReleaseElsewhere {
        which: usize,
    },
    ReleaseOwned {
        which: usize,
    },
    Call {
        which: usize,
    },
    /// Starts the worker's thread anew; this sets the order of its thread-local destructors.
    Respawn {
        leases_die_last: bool,
    },
    /// The thread's oldest lease is left to a thread-local destructor.
    Exit,
    ReplaceStream {
        slot: usize,
    },
    Configure {
        library: Library,
        change: Settings,
    },
    SetDefault {
        whose: Whose,
        change: Settings,
    },
    WarmUp {
        target: Target,
        count: usize,
    },
    OnClose,
    RemoveCallback {
        which: usize,
    },
    Trim,
    TrimTo {
        whose: Whose,
        floor: usize,
    },
    DropPool(Library),
    Close {
        wait: bool,
    },
    Abandon,
    Reset,
    DropContext,
    FailNext(Call, Fault),
}

/// One of `choices`, by weight. A roll is much cheaper to draw than one of proptest's unions.
fn weighted<T: Copy>(roll: usize, choices: &[(usize, T)]) -> T {
    let mut left = roll % choices.iter().map(|(weight, _)| weight).sum::<usize>();
    for &(weight, choice) in choices {
        match left.checked_sub(weight) {
            Some(rest) => left = rest,
            None => return choice,
        }
    }
    unreachable!("the roll is below the total")
}

/// Many small choices from one random number, which is much cheaper to draw than a tuple of them.
#[derive(Debug)]
struct Dice(usize);

impl Dice {
    fn below(&mut self, sides: usize) -> usize {
        let roll = self.0 % sides;
        self.0 /= sides;
        roll
    }

    fn one_in(&mut self, sides: usize) -> bool {
        self.below(sides) == sides - 1
    }

    fn choose<T: Copy>(&mut self, choices: &[(usize, T)]) -> T {
        weighted(self.below(choices.iter().map(|(weight, _)| weight).sum()), choices)
    }

    /// A whole configuration of `library`.
    fn settings(&mut self, library: Library) -> Settings {
        let (keep, cap) = (
            self.choose(&[(1, None), (1, Some(0)), (3, Some(1)), (3, Some(2)), (2, Some(3))]),
            1 + self.below(3),
        );
        let pooled = |cap| Rule::Pooled { keep, cap };
        let hooks =
            [(2, None), (1, Some(Hook::Refuse)), (2, Some(Hook::Retry)), (1, Some(Hook::Trim))];
        Settings {
            rule: Some(self.choose(&[
                (2, Rule::DEFAULT),
                (3, pooled(None)),
                (4, pooled(Some(cap))),
                (2, Rule::PerThread),
            ])),
            max_keys: Some(self.choose(&[(2, usize::MAX), (1, 1), (2, 2)])),
            short: Some(self.one_in(6)),
            hook: self.choose(&hooks),
            setups: [true, library == Library::Blas].map(|has| has.then_some(self.below(3) as u8)),
        }
    }

    /// Part of one: a policy, other fields, or both.
    fn change(&mut self, library: Library) -> Settings {
        let Settings { rule, max_keys, short, hook, setups } = self.settings(library);
        let (has_rule, has_rest) =
            self.choose(&[(2, (true, false)), (2, (false, true)), (1, (true, true))]);
        let mut is_set = || has_rest && self.one_in(2);
        Settings {
            rule: rule.filter(|_| has_rule),
            max_keys: max_keys.filter(|_| is_set()),
            short: short.filter(|_| is_set()),
            hook: hook.filter(|_| is_set()),
            setups: setups.map(|setup| setup.filter(|_| is_set())),
        }
    }

    fn declared(&mut self) -> Declared {
        let streams = self.choose(&[(4, 2), (1, 1), (1, 3), (1, usize::MAX)]);
        let memory = self.choose(&[(4, Memory::Slight), (1, Memory::None), (1, Memory::Large)]);
        Declared { streams, memory, bytes: if memory == Memory::Large { Memory::LARGE } else { 0 } }
    }

    fn library(&mut self) -> Library {
        self.choose(&[(3, Library::Blas), (2, Library::Twin)])
    }

    fn whose(&mut self) -> Whose {
        Whose { library: self.library(), roll: self.below(4) }
    }

    fn target(&mut self) -> Target {
        let whose = self.whose();
        let key = self.choose(&[(2, 0), (1, 1), (1, 2)]);
        let stream = match self.below(STREAMS + 2) {
            0 => StreamKind::Default,
            1 => StreamKind::PerThread,
            roll => StreamKind::Created(roll - 2),
        };
        Target { whose, key: if whose.library == Library::Twin { key } else { 0 }, stream }
    }

    fn way(&mut self) -> Way {
        use Patience::{Brief, Long, Unlimited, Zero};
        Way {
            patience: self.choose(&[(9, Unlimited), (4, Zero), (1, Brief), (2, Long)]),
            by_address: self.one_in(4),
            may_linger: self.one_in(8),
            change_settings: self.one_in(2),
            roll: self.below(4),
        }
    }
}

fn action(roll: usize, mut dice: Dice) -> Action {
    type Draw = fn(&mut Dice) -> Action;
    let choices: [(usize, Draw); 22] = [
        (104, |it| Action::Lease {
            target: it.target(),
            way: it.way(),
            hold: it.below(5) > 2,
            sweep: it.choose(&[(800, 0), (6, 5), (1, 18), (1, ALL_STREAMS)]),
        }),
        (30, |it| Action::Release { which: it.below(3) }),
        (5, |it| Action::ReleaseElsewhere { which: it.below(12) }),
        (4, |it| Action::ReleaseOwned { which: it.below(12) }),
        (5, |it| Action::Call { which: it.below(3) }),
        (5, |_| Action::Exit),
        (5, |it| Action::Respawn { leases_die_last: it.one_in(2) }),
        (7, |it| Action::ReplaceStream { slot: it.below(STREAMS) }),
        (9, |it| {
            let library = it.library();
            Action::Configure { library, change: it.change(library) }
        }),
        (6, |it| {
            let whose = it.whose();
            Action::SetDefault { whose, change: it.change(whose.library) }
        }),
        (5, |it| Action::WarmUp { target: it.target(), count: 1 + it.below(3) }),
        (4, |_| Action::OnClose),
        (2, |it| Action::RemoveCallback { which: it.below(3) }),
        (2, |_| Action::Trim),
        (5, |it| Action::TrimTo { whose: it.whose(), floor: it.below(3) }),
        (3, |it| Action::DropPool(it.library())),
        (5, |it| Action::Close { wait: !it.one_in(4) }),
        (1, |_| Action::Abandon),
        (3, |_| Action::Reset),
        (2, |_| Action::DropContext),
        (3, |_| Action::FailNext(Call::Destroy, Fault { times: 1, out_of_memory: false })),
        (6, |it| {
            let times = it.choose(&[(5, 1), (2, 2), (1, 5)]);
            Action::FailNext(Call::Create, Fault { times, out_of_memory: it.one_in(2) })
        }),
    ];
    weighted(roll, &choices)(&mut dice)
}

pub(crate) fn lifecycle() -> impl Strategy<Value = Lifecycle> {
    let dice = || (0..1_usize << 60).prop_map(Dice);
    let step = (0..WORKERS, 0..4_usize, 0..12_usize, 0..1_000_000_usize, dice());
    let step = step.prop_map(|(worker, device, value, roll, dice)| Step {
        worker,
        // Most steps meet on one device, where they can get in each other's way.
        device: weighted(device, &[(3, 0), (1, 1)]),
        value: weighted(value, &[(6, Value::Newest), (5, Value::Opened), (1, Value::Previous)]),
        action: action(roll, dice),
    });
    let settings = |of| dice().prop_map(move |mut it| (it.below(5) > 0).then_some(it.settings(of)));
    let both = move || Library::ALL.map(settings);
    let declared = proptest::array::uniform(dice().prop_map(|mut dice| dice.declared()));
    let steps = proptest::collection::vec(step, 0..100);
    ([(); DEVICES].map(|()| both()), both(), declared, dice(), steps).prop_map(
        |(settings, pool_settings, declared, mut dice, steps)| Lifecycle {
            settings,
            declared,
            pool_settings: pool_settings.map(Option::unwrap_or_default),
            share_of_pools: dice.choose(&[(4, 0), (1, 2), (1, 4)]),
            share_of_owned: dice.choose(&[(4, 0), (1, 1), (1, 2)]),
            keeping: dice.choose(&[(2, Keeping::ByValue), (1, Keeping::ByTicket)]),
            steps,
        },
    )
}
