//! Changes to the policy and the setup of a library in use, and which of them a lease may have met.

use crate::dice::{one_in, pick};
use crate::platform::Library;
use crate::runner::reach;
use crate::user::excuse;
use crate::world::{Context, Error, PolicyKind, world};
use leasehold_model::Config;
use leasehold_model::testing::{Checked, Tracked};
use std::cell::RefCell;
use std::collections::BTreeMap;

/// The values that racing threads have given to one setting.
pub struct History<T>(RefCell<BTreeMap<usize, Change<T>>>);

struct Change<T> {
    value: T,
    has_returned: bool,
    /// When a call that began after this one's return had itself returned.
    replaced_at: Option<usize>,
}

impl<T: Copy> History<T> {
    fn new(value: T) -> Self {
        let first = Change { value, has_returned: true, replaced_at: None };
        Self(RefCell::new(BTreeMap::from([(world().tick(), first)])))
    }

    /// Runs a call that sets `value`, unless it fails.
    pub fn set(&self, value: T, call: impl FnOnce() -> Result<(), Error>) -> Result<(), Error> {
        let (began, mut changes) = (world().tick(), self.0.borrow_mut());
        let earlier = Vec::from_iter(changes.iter().filter(|it| it.1.has_returned).map(|it| *it.0));
        changes.insert(began, Change { value, has_returned: false, replaced_at: None });
        drop(changes);
        call().inspect_err(|_| _ = self.0.borrow_mut().remove(&began))?;
        for (at, change) in self.0.borrow_mut().iter_mut() {
            change.has_returned |= *at == began;
            if earlier.contains(at) {
                change.replaced_at.get_or_insert_with(|| world().tick());
            }
        }
        Ok(())
    }

    /// Each value that may have been in force at some time since `tick`, oldest first.
    pub fn since(&self, tick: usize) -> Vec<T> {
        let changes = self.0.borrow();
        let current = changes.values().filter(|it| it.replaced_at.is_none_or(|at| at > tick));
        current.map(|it| it.value).collect()
    }
}

/// The configuration of one library: in one context, or for an `OwnPool` in all.
pub struct Rules {
    pub policy: History<PolicyKind>,
    /// Each setup writes a number of its own into the handle, whose default is zero.
    pub setup: History<usize>,
}

impl Rules {
    pub fn new(policy: PolicyKind) -> Self {
        Self { policy: History::new(policy), setup: History::new(0) }
    }
}

/// The configurations that change are those of the first library.
type First = Checked<Library<0>>;

/// The first library of a pool, or of the process in one context.
struct Target(Context, u64);

impl Target {
    fn pick() -> Self {
        Self(world().pick_context(), world().pools.pick())
    }

    fn rules(&self) -> std::rc::Rc<Rules> {
        world().rules(self.0.native().inner().number, self.1, 0)
    }

    fn configure(&self, config: Config<First>) -> Result<(), Error> {
        match self.1 {
            0 => self.0.configure_with(config),
            pool => world().table.set_default(config.for_pool(pool)),
        }
    }

    fn excuse(&self, error: &Error) {
        let world = world();
        let is_closing = self.1 == 0 && world.books_of(&self.0).doomed.get();
        excuse(error, is_closing || world.pools.is_doomed(self.1));
    }
}

pub fn change_policy() {
    let (world, target) = (world(), Target::pick());
    let (rules, policy, began) = (target.rules(), pick(world.scenario.policies), world.tick());
    let is_switch = |other: &PolicyKind| other.is_per_thread() != policy.is_per_thread();
    // Whoever opens a context gives it the first policy again, which must not be refused.
    if target.1 == 0 && is_switch(&world.libraries[0]) {
        return;
    }
    let answer =
        rules.policy.set(policy, || target.configure(Config::new().policy(policy.policy())));
    match answer {
        Ok(()) if rules.policy.since(began).iter().any(is_switch) => reach("switched per_thread"),
        Ok(()) => reach("changed the policy"),
        Err(Error::PolicyFixed { .. }) if rules.policy.since(0).iter().any(is_switch) => {
            reach("PolicyFixed");
        }
        Err(error) => target.excuse(&error),
    }
}

pub fn change_setup() {
    let (target, number) = (Target::pick(), world().tick());
    let setup = move |handle: &Tracked<Library<0>>| {
        handle.inner().setting.set(number);
        Ok(())
    };
    // A change that leaves the setup unset must not lose it.
    let answer = match one_in(4) {
        true => target.configure(Config::new().reserve(1)),
        false => target.rules().setup.set(number, || target.configure(Config::new().setup(setup))),
    };
    answer.unwrap_or_else(|error| target.excuse(&error));
}
