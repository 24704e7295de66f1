//! Tells the model checkers when a waiter should not be asleep. No other build has this file.

use super::PoolId;
use super::state::State;
use crate::Native;
use crate::slot::SlotState;
use crate::sync::Condvar;
use std::sync::Arc;

/// Has each unlock check the waiter that sleeps on `waker`, until that is notified or the result is dropped.
pub(super) fn watch<N: Native>(
    state: &State<N>,
    id: PoolId,
    waker: &Arc<Condvar>,
    has_timer: bool,
) -> impl Sized + use<N> {
    let own = Arc::clone(waker);
    crate::sync::sleepers::watch(waker, state, move |state| {
        let keyed = state.libraries.get(id.library).and_then(|it| it.pools.get(&id));
        let Some(keyed) = keyed else { return false };
        let pool = &keyed.pool;
        pool.lanes.iter().any(|lane| {
            // One that is marked as awake is notified just after this unlock.
            let place =
                lane.queue.iter().position(|it| it.is_asleep && Arc::ptr_eq(&it.waker, &own));
            let Some(place) = place else { return false };
            let has_promise =
                pool.handles.iter().any(|it| it.promised == Some(lane.queue[place].number));
            let could_take = pool.handles.iter().any(|it| {
                lane.may_take(it.lane) && it.promised.is_none() && it.slot.peek() == SlotState::Idle
            });
            let could_go_on = !has_timer || could_take || pool.handles.is_empty();
            state.check_serves(id.library).is_err() || has_promise || (place == 0 && could_go_on)
        })
    })
}
