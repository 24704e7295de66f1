//! How native contexts are told apart.

/// Names one life of a native context: the time from its creation until it is destroyed or reset.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Identity {
    /// Unique among live contexts, though a later one may reuse it.
    pub address: usize,
    /// Differs for each context that ever has this address. If [`is_alive`](crate::Native::is_alive)
    /// cannot tell the dead ones, a later context must have a greater number.
    pub life: u64,
}
