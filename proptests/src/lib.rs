//! Random lifecycles, run on real threads in lock step and compared with a sequential reference
//! model after every step.
//!
//! A [`Platform`] is what they run on: `tests/core` has the core with its checking backend, and
//! `tests/cublas.rs` the cuBLAS layer on the test driver. A failure shrinks, and its seed is saved
//! in `regressions/` to be tried first from then on. `LEASEHOLD_SEED` picks other cases, and
//! `LEASEHOLD_DEEP=1` runs 8 seeds, starting from that one.

#![cfg(not(loom))]

mod milestone;
mod platform;
mod reference;
mod run;
mod step;
mod terms;
mod worker;

pub use platform::{Platform, policy};
pub use terms::{
    Answer, Call, DEVICES, Declared, Fault, Hook, Keeping, Library, Marks, Memory, Order, Rule,
    Settings, View,
};

use milestone::Milestone;
use proptest::test_runner::{Config, FileFailurePersistence, RngAlgorithm, RngSeed, TestRunner};
use std::cell::RefCell;
use std::collections::BTreeMap;

/// Lifecycles for each seed.
const CASES: u32 = 1_200;

/// The seeds that the environment asks for.
///
/// # Panics
/// If `LEASEHOLD_SEED` is not a whole number.
pub fn seeds() -> impl Iterator<Item = u64> {
    let first = leasehold_switches::seed();
    (0..if leasehold_switches::deep() { 8 } else { 1 }).map(move |round| first.wrapping_add(round))
}

/// Runs the lifecycles of `seed` on `P`, and prints how often each milestone came up.
///
/// # Panics
/// With the smallest failing lifecycle, whose seed goes to the file `regressions`; or if the cases
/// missed a milestone.
pub fn check<P: Platform>(seed: u64, regressions: &'static str) {
    let mut runner = TestRunner::new(Config {
        cases: CASES,
        rng_algorithm: RngAlgorithm::XorShift,
        rng_seed: RngSeed::Fixed(seed),
        failure_persistence: Some(Box::new(FileFailurePersistence::Direct(regressions))),
        max_shrink_time: 120_000,
        ..Config::default()
    });

    let totals = RefCell::new(BTreeMap::<Milestone, u64>::new());
    let outcome = runner.run(&step::lifecycle(), |lifecycle| {
        for milestone in run::run::<P>(&lifecycle) {
            *totals.borrow_mut().entry(milestone).or_default() += 1;
        }
        Ok(())
    });
    if let Err(failure) = outcome {
        panic!("LEASEHOLD_SEED={seed}: {failure}");
    }
    let totals = totals.into_inner();
    println!("seed {seed}: {CASES} lifecycles matched the reference model: {totals:?}");
    for milestone in Milestone::required_on::<P>() {
        assert!(totals.contains_key(&milestone), "seed {seed} never reached {milestone:?}");
    }
}
