//! The backend-agnostic core of Leasehold: pools of native handles that survive the end of a
//! thread, of a context and of the process.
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
//! The manual, the comments and the tests cite these by name. A handle is *abandoned* when it is
//! given up with no vendor call. A *life* of a context lasts until it is destroyed or reset. A *pool*
//! is the handles of one library and one key in one context, and *keep* is a limit in its [`Policy`].
//!
//! - **Exclusive.** No two leases share a handle.
//! - **Once.** Each handle is destroyed or abandoned, one time. It is abandoned only when a vendor
//!   call has become illegal: after a reset or an `abandon`, or at process exit. A forked child
//!   leaves handles alone.
//! - **Unused.** A leased handle is not destroyed, and a closed context grants no lease.
//! - **Ordered.** All creates and destroys have returned before the close callbacks run, before the
//!   native context is released, and before `close` succeeds.
//! - **Identity.** A handle serves one library in one life of one context, however the driver reuses
//!   addresses.
//! - **Bounded.** A pool grows past *keep* only for a lease that may not wait, or once its first waiter
//!   has found no handle for 32 ms. It never holds more than the greater of *keep* and the peak number of
//!   leases, nor more than that peak while only one stream is in use. A lease counts from its call
//!   until its drop returns, and so does a warm-up in progress. Handles that were warmed up or are being
//!   destroyed do not count. `per_thread` holds one handle for each live thread. Threads, streams, keys
//!   and contexts that are gone leave no host memory behind.
//! - **Progress.** If leases are dropped, nobody deadlocks or misses a wake-up. Nobody starves either,
//!   unless creates go on failing or passing a waiter for ever. A pool with no cap grants every lease,
//!   even if its leases can only end together. A thread's exit waits for no lease and no close. Backend
//!   calls, callbacks and destructors run under no lock, and may call the core, fail or panic.
//! - **Clean.** A lease begins bound to its stream, with the pool's settings: the defaults, and then
//!   whatever its [setup](Config::setup) sets. Its context is entered then, and again at each [`Lease::enter`].
//! - **Owned.** An owned native object is released once, after its children, and a borrowed one
//!   never.
//!
//! Bounded has two limits. Each key has its own pool, whose handles stay until a `trim` unless
//! [`max_keys`](Config::max_keys) is set. And the end of an [unpinned](StreamId::Unpinned) stream
//! cannot be seen, so such streams count as in use, up to *keep*, until [`Context::stream_done`].
//!
//! Waiters are served in order of arrival. A lease whose create came to nothing goes back to the front, and a
//! warm-up may create a handle if that leaves room under the cap. With no cap, a lease may also pass the
//! queue if it cannot wait, or if it leaves another idle handle behind.
//!
//! [`internals`] explains how the core keeps these promises.

#![cfg_attr(docsrs, feature(doc_cfg))]
#![warn(missing_docs, missing_debug_implementations, unreachable_pub)]

pub(crate) mod backend;
pub(crate) mod contain;
pub(crate) mod context;
pub(crate) mod deadline;
pub(crate) mod error;
pub(crate) mod identity;
#[cfg(doc)]
pub mod internals;
pub(crate) mod key;
pub(crate) mod lease;
pub(crate) mod library_id;
pub(crate) mod number;
pub(crate) mod object;
pub(crate) mod policy;
pub(crate) mod request;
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
pub use context::{CloseToken, Config, Context};
pub use error::Error;
pub use identity::Identity;
pub use lease::Lease;
pub use object::{Object, ObjectLease};
pub use policy::Policy;
pub use request::Request;
pub use stats::Stats;
pub use stream::{Stream, StreamId};
pub use table::{ExitLimits, Pending, Table};
