//! Configurations, the table's defaults, and the out-of-memory hook.
//!
//! Each configuration has a reserve of its own, so `has_room` shows which one is in force.

use crate::dice::{me, one_in, switch};
use crate::platform::{INJECTED, Library};
use crate::queue::Queue;
use crate::runner::reach;
use crate::user::{self, Hold, excuse};
use crate::world::{Context, Error, Memory, world};
use leasehold_model::testing::Checked;
use leasehold_model::{Config, control};
use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};

/// Configurations are told apart only for the second library.
type Second = Checked<Library<1>>;

/// With a reserve of zero, the core would not ask `has_room`.
pub const FIRST_RESERVE: usize = 1;

fn fresh_reserve() -> usize {
    FIRST_RESERVE + 1 + world().fresh_number()
}

#[derive(Default)]
pub struct Settings {
    /// The reserves of the defaults that have been set, less those that were surely replaced.
    defaults: RefCell<BTreeSet<usize>>,
    /// By context: the reserves that it has been given for itself.
    own: RefCell<BTreeMap<usize, Vec<usize>>>,
    /// The default that the first context was found to have in the end.
    last_default: Cell<Option<usize>>,
    in_hook: RefCell<BTreeSet<usize>>,
}

/// Something of the user's that a hook owns.
struct Captured;

impl Drop for Captured {
    fn drop(&mut self) {
        assert!(control::held_lock().is_none(), "broke Progress: a hook was dropped under a lock");
    }
}

fn hook(context: &Context, _: &Captured) -> bool {
    let (world, _hold) = (world(), Hold::new());
    reach("hook");
    crate::record::note_all(crate::record::Fact::Hook);
    assert!(control::held_lock().is_none(), "broke Progress: foreign code ran under a lock");
    assert!(world.settings.in_hook.borrow_mut().insert(me()), "a hook was called inside a hook");
    switch();
    if one_in(2) && context.trim() > 0 {
        reach("hook trimmed");
    }
    if one_in(3) && user::may_nest() {
        reach("hook re-entered");
        user::step();
    }
    world.settings.in_hook.borrow_mut().remove(&me());
    if one_in(8) {
        reach("hook panicked");
        std::panic::resume_unwind(Box::new(INJECTED));
    }
    !one_in(4)
}

/// The scenario's configuration of a library. It always has the same policy.
pub fn config<const ID: usize>(reserve: usize, limits_keys: bool) -> Config<Checked<Library<ID>>> {
    let world = world();
    let policy = world.libraries.get(ID).map(|policy| policy.policy()).unwrap_or_default();
    let mut config = Config::new().policy(policy).reserve(reserve);
    if let Some(keys) = world.scenario.max_keys {
        config = config.max_keys(if limits_keys { keys } else { usize::MAX });
    }
    if world.scenario.memory == Memory::Scarce {
        let captured = Captured;
        config = config.on_out_of_memory(move |context| hook(context, &captured));
    }
    config
}

/// Other threads may have changed the policy that `config` brings back.
fn configure_first(context: &Context, config: Config<Checked<Library<0>>>) -> Result<(), Error> {
    let rules = &world().books_of(context).rules[0];
    rules.policy.set(world().libraries[0], || context.configure_with(config))
}

impl Settings {
    /// Configures the libraries that the scenario's threads lease from.
    pub fn configure(&self, context: &Context) -> Result<(), Error> {
        configure_first(context, config::<0>(FIRST_RESERVE, true))?;
        if world().libraries.len() > 1 {
            context.configure_with(config::<1>(FIRST_RESERVE, true))
        } else {
            Ok(())
        }
    }

    /// Changes a configuration that may be in use, and may lift or restore its limit on keys.
    pub fn configure_again(&self, context: &Context) {
        let reserve = fresh_reserve();
        let answer = if one_in(2) {
            configure_first(context, config::<0>(reserve, one_in(2)))
        } else {
            context.configure_with(config::<1>(reserve, one_in(2))).map(|()| {
                let number = context.native().inner().number;
                self.own.borrow_mut().entry(number).or_default().push(reserve);
            })
        };
        match answer {
            Ok(()) => reach("configured"),
            Err(error) => excuse(&error, world().books_of(context).doomed.get()),
        }
    }

    pub fn set_default(&self) {
        let (reserve, earlier) = (fresh_reserve(), self.defaults.borrow().clone());
        if let Err(error) = world().table.set_default(config::<1>(reserve, true)) {
            return excuse(&error, false);
        }
        let mut defaults = self.defaults.borrow_mut();
        defaults.retain(|default| !earlier.contains(default));
        defaults.insert(reserve);
    }
}

/// Checks that an open context has a configuration of its own, or else the last default, which is
/// the same in every context. No thread may have leased from the second library.
pub fn check_in_force(context: &Context) {
    let world = world();
    let (books, settings) = (world.books_of(context), &world.settings);
    if books.doomed.get() {
        return;
    }
    books.reserve.take();
    for stream in [0, 1] {
        drop(context.lease::<Second>(&0, &Queue::Numbered(stream, None)).unwrap());
    }
    let reserve = books.reserve.get().expect("a second stream's handle is optional");
    let defaults = settings.defaults.borrow();
    if let Some(own) = settings.own.borrow().get(&context.native().inner().number) {
        assert!(own.contains(&reserve), "a default replaced a context's own configuration");
        reach("own configuration");
    } else if !defaults.is_empty() {
        assert!(defaults.contains(&reserve), "a context missed the last default");
        if let Some(other) = settings.last_default.replace(Some(reserve)) {
            assert_eq!(reserve, other, "two contexts were left with different defaults");
            reach(if defaults.len() > 1 { "racing defaults agree" } else { "defaults agree" });
        }
    }
}
