//! Lifecycles, and how they are drawn. Any step may come in any state, so that any part of a
//! lifecycle is one too, and failures shrink well. A step with nothing to act on is passed over.

use crate::terms::{
    ALL_STREAMS, Call, DEVICES, Declared, Fault, Hook, Library, Memory, Patience, Rule, STREAMS,
    Settings, WORKERS,
};
use proptest::prelude::*;

#[derive(Clone, Debug)]
pub(crate) struct Lifecycle {
    /// What each device's entries get when they are opened. With `None` they keep the default.
    pub(crate) settings: [[Option<Settings>; 2]; DEVICES],
    pub(crate) declared: [Declared; 2],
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

/// Whose handle is wanted, and for which stream.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Target {
    pub(crate) library: Library,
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
        rule: Rule,
    },
    /// With `same_rule`, it repeats the rule that the lifecycle gives the device.
    ConfigureWith {
        library: Library,
        settings: Settings,
        same_rule: bool,
    },
    SetDefault {
        library: Library,
        settings: Settings,
    },
    WarmUp {
        target: Target,
        count: usize,
    },
    OnClose,
    RemoveCallback {
        which: usize,
    },
    Trim(Option<Library>),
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

    fn settings(&mut self) -> Settings {
        let (keep, cap) = (
            self.choose(&[(1, None), (1, Some(0)), (3, Some(1)), (3, Some(2)), (2, Some(3))]),
            1 + self.below(3),
        );
        let pooled = |cap| Rule::Pooled { keep, cap };
        let hooks =
            [(2, None), (1, Some(Hook::Refuse)), (2, Some(Hook::Retry)), (1, Some(Hook::Trim))];
        Settings {
            rule: self.choose(&[
                (2, Rule::DEFAULT),
                (3, pooled(None)),
                (4, pooled(Some(cap))),
                (2, Rule::PerThread),
            ]),
            max_keys: self.choose(&[(2, None), (1, Some(1)), (2, Some(2))]),
            short: self.one_in(6),
            hook: self.choose(&hooks),
        }
    }

    fn declared(&mut self) -> Declared {
        Declared {
            streams: self.choose(&[(4, 2), (1, 1), (1, 3), (1, usize::MAX)]),
            memory: self.choose(&[(4, Memory::Slight), (1, Memory::None), (1, Memory::Large)]),
        }
    }

    fn library(&mut self) -> Library {
        self.choose(&[(3, Library::Blas), (2, Library::Twin)])
    }

    fn target(&mut self) -> Target {
        let library = self.library();
        let key = self.choose(&[(2, 0), (1, 1), (1, 2)]);
        let stream = match self.below(STREAMS + 2) {
            0 => StreamKind::Default,
            1 => StreamKind::PerThread,
            roll => StreamKind::Created(roll - 2),
        };
        Target { library, key: if library == Library::Twin { key } else { 0 }, stream }
    }

    fn way(&mut self) -> Way {
        use Patience::{Brief, Long, Unlimited, Zero};
        Way {
            patience: self.choose(&[(9, Unlimited), (4, Zero), (1, Brief), (2, Long)]),
            by_address: self.one_in(4),
            may_linger: self.one_in(8),
            change_settings: self.one_in(2),
        }
    }
}

fn action(roll: usize, mut dice: Dice) -> Action {
    type Draw = fn(&mut Dice) -> Action;
    let choices: [(usize, Draw); 19] = [
        (104, |it| Action::Lease {
            target: it.target(),
            way: it.way(),
            hold: it.below(5) > 2,
            sweep: it.choose(&[(800, 0), (6, 5), (1, 18), (1, ALL_STREAMS)]),
        }),
        (30, |it| Action::Release { which: it.below(3) }),
        (5, |it| Action::Call { which: it.below(3) }),
        (5, |_| Action::Exit),
        (5, |it| Action::Respawn { leases_die_last: it.one_in(2) }),
        (7, |it| Action::ReplaceStream { slot: it.below(STREAMS) }),
        (3, |it| Action::Configure { library: it.library(), rule: it.settings().rule }),
        (3, |it| Action::ConfigureWith {
            library: it.library(),
            settings: it.settings(),
            same_rule: !it.one_in(3),
        }),
        (2, |it| Action::SetDefault { library: it.library(), settings: it.settings() }),
        (5, |it| Action::WarmUp { target: it.target(), count: 1 + it.below(3) }),
        (4, |_| Action::OnClose),
        (2, |it| Action::RemoveCallback { which: it.below(3) }),
        (5, |it| Action::Trim(it.one_in(2).then_some(it.library()))),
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
    let dice = || (0..1_usize << 30).prop_map(Dice);
    let step = (0..WORKERS, 0..4_usize, 0..12_usize, 0..200_usize, dice());
    let step = step.prop_map(|(worker, device, value, roll, dice)| Step {
        worker,
        // Most steps meet on one device, where they can get in each other's way.
        device: weighted(device, &[(3, 0), (1, 1)]),
        value: weighted(value, &[(6, Value::Newest), (5, Value::Opened), (1, Value::Previous)]),
        action: action(roll, dice),
    });
    let settings = dice().prop_map(|mut dice| (dice.below(5) > 0).then_some(dice.settings()));
    let settings = proptest::array::uniform(proptest::array::uniform(settings));
    let declared = proptest::array::uniform(dice().prop_map(|mut dice| dice.declared()));
    (settings, declared, proptest::collection::vec(step, 0..100))
        .prop_map(|(settings, declared, steps)| Lifecycle { settings, declared, steps })
}
