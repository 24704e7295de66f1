//! The environment variables that several test suites read.

use std::env;

/// Whether `LEASEHOLD_DEEP=1` asks for the checks at full length.
pub fn deep() -> bool {
    env::var_os("LEASEHOLD_DEEP").is_some_and(|value| value == "1")
}

/// The seed in `LEASEHOLD_SEED`, or 1 if there is none.
///
/// # Panics
/// If it is not a whole number.
pub fn seed() -> u64 {
    env::var("LEASEHOLD_SEED")
        .map_or(1, |seed| seed.parse().expect("LEASEHOLD_SEED must be a whole number"))
}
