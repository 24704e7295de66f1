//! Watched contexts, which die with the last reference to their owner.

use crate::platform::Parent;
use crate::runner::reach;
use crate::user::excuse;
use crate::world::{Context, world};
use leasehold_model::control;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

/// The user's own value for the context at an address.
pub struct Owner(usize);

impl Drop for Owner {
    fn drop(&mut self) {
        assert!(control::held_lock().is_none(), "broke Progress: foreign code ran under a lock");
        let world = world();
        if !world.contexts().is_empty() {
            reach("owner dropped");
        }
        world.reset(self.0);
    }
}

/// Keeps a context alive. One that is not watched needs nothing.
pub type Kept = Option<Arc<Owner>>;

/// By address.
#[derive(Default)]
pub struct Owners {
    latest: RefCell<BTreeMap<usize, Weak<Owner>>>,
    users: RefCell<BTreeMap<usize, Arc<Owner>>>,
}

impl Owners {
    /// Keeps the context at `address` alive. If that is dead, the user makes a new one.
    pub fn keep(&self, address: usize) -> Kept {
        world().scenario.watched.then(|| {
            let latest = self.latest.borrow().get(&address).and_then(Weak::upgrade);
            latest.unwrap_or_else(|| {
                let owner = Arc::new(Owner(address));
                self.latest.borrow_mut().insert(address, Arc::downgrade(&owner));
                self.users.borrow_mut().insert(address, Arc::clone(&owner));
                owner
            })
        })
    }

    /// Drops the user's reference. A lease, a parent or the core may have another.
    pub fn let_go(&self, address: usize) {
        let owner = self.users.borrow_mut().remove(&address);
        if owner.is_some_and(|owner| Arc::strong_count(&owner) > 1) {
            reach("owner outlives its user");
        }
    }

    /// Call this once no context is left.
    pub fn drop_all(&self) {
        self.users.take();
        let kept = self.latest.take().values().any(|owner| owner.strong_count() > 0);
        assert!(!kept, "broke Bounded: an owner was never dropped");
    }
}

/// Keeps `context` alive, as whoever leases must. `None` if it is too late for that.
pub fn keep(context: &Context) -> Option<Kept> {
    let owner = context.native().inner().owner.as_ref();
    owner.map_or(Some(None), |owner| owner.upgrade().map(Some))
}

/// Has `context` keep its own owner, until it is closed or given another parent.
pub fn set_parent(context: &Context) {
    let Some(kept) = keep(context) else { return };
    let books = world().books_of(context);
    books.adoptions.update(|calls| calls + 1);
    match context.set_parent((Parent::of(context.native().inner().number), kept)) {
        Ok(()) => reach("parent set"),
        Err(error) => excuse(&error, books.doomed.get()),
    }
    books.adoptions.update(|calls| calls - 1);
}
