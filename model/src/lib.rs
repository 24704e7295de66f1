//! The backend-agnostic core of Leasehold: pools of native handles that stay correct in every
//! order of thread exit, context teardown and process exit.
//!
//! A platform describes its context with [`Native`] and each kind of handle with [`Backend`].
//! A [`Table`] keeps [`Context`]s open until they are closed; an [`Object`] closes at its last
//! drop. Both hand out [`Lease`]s. For CUDA and OpenCL, use the `leasehold` crate instead.
//!
//! ```
//! use leasehold_model::{Backend, Identity, Native, Ownership, Table};
//!
//! struct Device;
//! impl Native for Device {
//!     type Error = String;
//!     fn release(&self) -> Result<(), String> { Ok(()) }
//! }
//!
//! struct Scratch;
//! impl Backend for Scratch {
//!     const NAME: &'static str = "scratch";
//!     type Native = Device;
//!     type Key = usize;
//!     type Handle = Vec<u8>;
//!     type Stream = ();
//!     fn create(_: &Device, size: &usize) -> Result<Vec<u8>, String> { Ok(vec![0; *size]) }
//!     fn destroy(_: &Device, _: Vec<u8>) -> Result<(), String> { Ok(()) }
//! }
//!
//! let table = Table::new();
//! let device = table.open(Identity { address: 1, life: 1 }, Device, Ownership::Owned, ())?;
//! assert_eq!(device.lease::<Scratch>(&64, &())?.handle().len(), 64);
//! device.close()?;
//! assert_eq!(device.stats().destroyed, 1);
//! # Ok::<(), leasehold_model::Error<String>>(())
//! ```
//!
//! # Guarantees
//!
//! Comments and tests cite these by name.
//!
//! - **Exclusive.** No two leases share a handle.
//! - **Once.** Each handle is destroyed or abandoned, one time. It is abandoned only where a
//!   vendor call has become illegal.
//! - **Unused.** A leased handle is not destroyed, and a closed context grants nothing.
//! - **Ordered.** All creates and destroys have returned before callbacks run, before the native
//!   context is released, and before `close` succeeds.
//! - **Identity.** A handle serves one library, in one life of one context.
//! - **Bounded.** Apart from handles warmed up or being destroyed, a pool holds at most the
//!   greater of *keep* and the peak number of leases; with one stream, at most that peak.
//! - **Progress.** If leases are dropped, every wait ends. Backend calls and callbacks run under
//!   no lock, and may re-enter, fail or panic.
//! - **Clean.** A lease begins bound to its stream, with default settings.
//! - **Owned.** An owned native object is released once, after its children; a borrowed one never.

#![warn(missing_docs, missing_debug_implementations, unreachable_pub)]

pub(crate) mod backend;
pub(crate) mod contain;
pub(crate) mod context;
pub(crate) mod deadline;
pub(crate) mod error;
pub(crate) mod identity;
pub(crate) mod lease;
pub(crate) mod number;
pub(crate) mod object;
pub(crate) mod policy;
pub(crate) mod slot;
pub(crate) mod stats;
pub(crate) mod stream;
// The model checkers' builds bring their own.
#[cfg(not(checker))]
mod sync;
pub(crate) mod table;
#[cfg(feature = "testing")]
pub mod testing;
pub(crate) mod thread;
pub(crate) mod trace;

pub use backend::{Backend, Native, Ownership, Prepare};
pub use context::{CloseToken, Context};
pub use error::Error;
pub use identity::Identity;
pub use lease::Lease;
pub use object::{Object, ObjectLease};
pub use policy::Policy;
pub use stats::Stats;
pub use stream::{Stream, StreamId};
pub use table::Table;
