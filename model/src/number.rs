//! Numbers that name things.

/// A number that no other call returns, and never zero. The checkers do not see the counter,
/// which only makes names and ranks.
pub(crate) fn fresh_number() -> u64 {
    use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
    static NEXT: AtomicU64 = AtomicU64::new(1);
    // Relaxed: only uniqueness matters.
    NEXT.fetch_add(1, Relaxed)
}
