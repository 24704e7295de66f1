//! The lease of a new key in a context that has all the keys that `max_keys` allows.

use crate::{Stream, Suite, open};
use leasehold_model::testing::Noop;
use leasehold_model::{Config, Table};
use std::time::Instant;

/// An eviction should cost the same under both limits.
pub const MAX_KEYS: [usize; 2] = [2_000, 20_000];

type Keyed = Noop<Stream, u64>;

pub fn run(suite: &mut Suite) {
    let stream = Stream::default();
    for limit in MAX_KEYS {
        let table = Table::new();
        let context = open(&table, 0);
        context.configure_with(Config::<Keyed>::new().max_keys(limit)).unwrap();
        let mut keys = 0..;
        let mut lease_new_keys = |count: u64| {
            let begin = Instant::now();
            for key in keys.by_ref().take(count as usize) {
                drop(context.lease::<Keyed>(&key, &stream).unwrap());
            }
            begin.elapsed()
        };
        lease_new_keys(limit as u64);
        suite.add(&format!("eviction_among_{limit}_keys"), lease_new_keys);
        table.shutdown().unwrap();
    }
}
