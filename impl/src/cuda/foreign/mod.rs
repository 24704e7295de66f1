//! What the C interface in `impl/c` is built on: libraries that are described at run time, and leases
//! that find their own context. It is no part of this crate's public API, and may change at any time.

mod backend;
mod contexts;
mod description;
mod lease;
mod visit;

pub use backend::{Config, private_stream};
pub use contexts::{abandon, close, on_close, stats, stream_done, trim};
pub use description::{Description, Functions};
pub use lease::{Lease, warm_up};
pub use leasehold_model::Sharing;

/// Keeps the file that has `address` in its code loaded for good.
pub fn pin(address: usize) {
    crate::process::loaded::pin_owner(address);
}
