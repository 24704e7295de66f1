//! Pools of one's own. Threads know them by number, so a lease can race with its pool's drop.

use crate::census::Stage;
use crate::dice::{below, one_in, pick};
use crate::platform::Watched;
use crate::record::{self, Fact};
use crate::rules::Rules;
use crate::runner::reach;
use crate::settings;
use crate::user::{excuse, holds};
use crate::world::{PolicyKind, world};
use leasehold_model::OwnPool;
use std::cell::{Cell, RefCell};
use std::rc::Rc;

/// Any more at a time would spread the threads too thinly to race.
const MOST_POOLS: usize = 2;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Life {
    Open,
    /// Its drop has begun.
    Dropping,
    /// That has returned, so no later lease may succeed.
    Dropped,
    /// Its close has said that no handle is left.
    Gone,
}

struct Books {
    number: u64,
    pool: RefCell<Option<Rc<OwnPool<Watched>>>>,
    life: Cell<Life>,
    /// The first library is the one that it was made for. The second has the built-in defaults.
    rules: [Rc<Rules>; 2],
    /// The calls for its leases and warm-ups that have begun, and those that are over, lease and all.
    begun: Cell<usize>,
    ended: Cell<usize>,
}

/// Lasts from a call for a lease of a pool, until that lease's drop has returned.
pub struct User(Rc<Books>);

impl Drop for User {
    fn drop(&mut self) {
        self.0.ended.update(|ended| ended + 1);
    }
}

/// Every pool so far, oldest first. The number zero stands for the process's, which is not among them.
#[derive(Default)]
pub struct Pools(RefCell<Vec<Rc<Books>>>);

impl Pools {
    fn books(&self, number: u64) -> Option<Rc<Books>> {
        self.0.borrow().iter().find(|it| it.number == number).cloned()
    }

    fn life(&self, number: u64) -> Life {
        self.books(number).map_or(Life::Open, |it| it.life.get())
    }

    fn open(&self) -> Vec<Rc<Books>> {
        self.0.borrow().iter().filter(|it| it.life.get() == Life::Open).cloned().collect()
    }

    pub fn is_doomed(&self, number: u64) -> bool {
        self.life(number) >= Life::Dropping
    }

    pub fn is_dropped(&self, number: u64) -> bool {
        self.life(number) >= Life::Dropped
    }

    pub fn rules(&self, number: u64, library: usize) -> Option<Rc<Rules>> {
        self.books(number).map(|it| Rc::clone(&it.rules[library]))
    }

    pub fn begin_use(&self, number: u64) -> Option<User> {
        self.books(number).inspect(|it| it.begun.update(|begun| begun + 1)).map(User)
    }

    /// Call this in each create.
    pub fn check_not_gone(&self, number: u64) {
        assert!(
            self.life(number) != Life::Gone,
            "a create ran after its pool's close said none would"
        );
    }

    /// Mostly a pool that is open; else any, however stale, or the process's.
    pub fn pick(&self) -> u64 {
        let (all, open) = (self.0.borrow(), self.open());
        match if all.is_empty() { 0 } else { below(8) } {
            0 => 0,
            1 => pick(&all).number,
            _ if open.is_empty() => 0,
            _ => pick(&open).number,
        }
    }

    pub fn make(&self) {
        let world = world();
        if self.open().len() >= MOST_POOLS {
            return;
        }
        let policy = pick(world.scenario.policies);
        let config = settings::config::<0>(settings::FIRST_RESERVE, true).policy(policy.policy());
        match world.table.own_pool(config) {
            Ok(pool) => self.0.borrow_mut().push(Rc::new(Books {
                number: pool.number(),
                pool: RefCell::new(Some(Rc::new(pool))),
                life: Cell::new(Life::Open),
                rules: [policy, PolicyKind::BUILT_IN].map(|it| Rc::new(Rules::new(it))),
                begun: Cell::new(0),
                ended: Cell::new(0),
            })),
            Err(error) => excuse(&error, false),
        }
    }

    /// Returns `None` for the process's pool, and for one that has been dropped.
    pub fn trim_to(&self, number: u64, floor: usize) -> Option<usize> {
        let pool = self.books(number)?.pool.borrow().clone()?;
        Some(pool.trim_to(floor))
    }

    pub fn drop_one(&self) {
        self.books(self.pick()).inspect(|it| it.drop_pool());
    }

    /// A destroy may make another pool meanwhile.
    pub fn drop_all(&self) {
        while let Some(books) = self.open().first() {
            books.drop_pool();
        }
    }

    pub fn check_at_rest(&self) {
        for books in self.0.borrow().clone() {
            let handles = world().census.count(|it| it.home.pool == books.number);
            let pool = books.pool.borrow().clone();
            let Some(stats) = pool.map(|pool| pool.stats()) else {
                assert_eq!(handles, 0, "broke Bounded: a handle outlived its pool and its lease");
                continue;
            };
            assert_eq!((stats.idle, stats.leased), (handles, 0), "wrong stats of a pool");
        }
    }
}

impl Books {
    /// It does nothing while another call has borrowed the pool.
    fn drop_pool(&self) {
        let unshared = self.pool.borrow_mut().take_if(|pool| Rc::strong_count(pool) == 1);
        let Some(pool) = unshared.and_then(Rc::into_inner) else { return };
        let (world, number, waits) = (world(), self.number, holds() == 0);
        let handles = || world.census.find(|it| it.home.pool == number);
        let ending = world.census.find(|it| it.home.pool == number && it.stage == Stage::Ending);
        let ended = self.ended.get();
        if world.contexts().iter().any(|it| world.books_of(it).doomed.get()) && !ending.is_empty() {
            reach("pool dropped during a close");
        }

        self.life.set(Life::Dropping);
        record::note_all(Fact::DropsPool(number));
        let is_gone = if one_in(4) {
            drop(pool);
            None
        } else {
            Some(pool.close())
        };
        record::note_all(Fact::DroppedPool { number, is_gone: is_gone == Some(true), waits });
        self.life.set(if is_gone == Some(true) { Life::Gone } else { Life::Dropped });

        let left = handles();
        assert!(is_gone != Some(true) || left.is_empty(), "a pool's close overlooked a handle");
        if !waits || world.exiting.get() {
            return reach("pool dropped without waiting");
        }
        for handle in &ending {
            assert!(!left.contains(handle), "a pool's drop did not wait for another's destroy");
            reach("pool's drop waited for a destroy");
        }
        if self.begun.get() == ended {
            assert!(left.is_empty() && is_gone != Some(false), "an unused pool kept something");
            reach("unused pool dropped");
        }
    }
}
