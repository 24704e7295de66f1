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
//! is the handles of one library and one key in one context, and *keep* is a limit in its [`Policy`],
//! by default 16. A lease is *nested* if its thread holds another, or is inside a backend call or callback.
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
//! - **Bounded.** A pool has a handle for each of its first 8 streams, and then one for every two
//!   streams, up to *keep*. It also grows to *keep* while threads wait for long leases, and to twice
//!   *keep*, or to its cap, for leases that are nested or out of time. Past that, it grows only when
//!   leases may be unable to end otherwise: for a thread that holds all of its handles, or by one
//!   handle in 32 ms once none has come back for 64 ms. It never grows past its cap. If the cap is lowered,
//!   leases that are in progress or promised go on, and no other is granted beyond it. `per_thread` holds one
//!   handle for each live thread. A handle stops counting once it is chosen to be destroyed, so its successor may be
//!   created while that destroy runs. Threads, streams, keys and contexts that are gone leave no host
//!   memory behind, but for at most 64 small entries in each live thread's cache.
//! - **Progress.** Each call for a lease returns, and so does each close, each drop of a pool and the exit
//!   gate. That needs leases to be dropped, backend calls and callbacks to return, and a thread that asks
//!   for a mutex to get it in the end, which std does not promise. Nobody misses a wake-up. Those who wait
//!   in one queue, as threads on one stream do, are served in order. Running threads may overtake the
//!   first of them for up to 2 ms, and then the next handle is handed to it. A pool with no cap grants
//!   every lease, even if its leases can only end together. A thread's exit waits for no lease and no
//!   close. Backend calls, callbacks and destructors run under no lock, and may call the core, fail or
//!   panic. (The exit gate alone asks the CUDA layer about a stream under a lock.)
//! - **Clean.** A lease begins bound to its stream, with the pool's settings: the defaults, and then
//!   whatever its [setup](Config::setup) sets. Its context is entered then, and again at each [`Lease::enter`].
//! - **Owned.** An owned native object is released once, after its children, and a borrowed one
//!   never.
//!
//! A pool never holds more than the greater of *keep* and its peak number of leases, nor more than that
//! peak while only one stream is in use. A lease counts from its call until its drop returns. Handles
//! that were warmed up, were made for nested leases or have served a lease that belongs to no thread come
//! on top, as do those beyond a lowered cap until a trim. Those that were set aside for a graph come
//! on top of every limit, the cap and `per_thread` included. A library can [declare](Sharing) that a
//! handle bears another number of streams, or takes no memory and so is never waited for.
//!
//! Bounded has two limits. Each key has its own pool, whose handles stay until a `trim` unless
//! [`max_keys`](Config::max_keys) is set. And the end of an [unpinned](StreamId::Unpinned) stream
//! cannot be seen, so such streams count as in use, up to *keep*, until [`Context::stream_done`].
//!
//! Progress has two. Nested leases can deadlock under a cap or on a full device: after a minute in which
//! no lease has ended, one of them gets an error. And a waiter may go unserved if its pool keeps giving
//! handles away to graphs or to leases that belong to no thread, or keeps having its cap lowered.
//!
//! [`internals`] explains how the core keeps these promises.

#![cfg_attr(docsrs, feature(doc_cfg))]
#![warn(missing_docs, missing_debug_implementations, unreachable_pub)]

pub(crate) mod backend;
pub(crate) mod contain;
pub(crate) mod context;
pub(crate) mod deadline;
pub(crate) mod error;
pub(crate) mod gate;
pub(crate) mod identity;
#[cfg(doc)]
pub mod internals;
pub(crate) mod key;
pub(crate) mod lease;
pub(crate) mod ledger;
pub(crate) mod library_id;
pub(crate) mod number;
pub(crate) mod object;
pub(crate) mod policy;
pub(crate) mod pool;
pub(crate) mod request;
pub(crate) mod setup;
pub(crate) mod sharing;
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
pub(crate) mod want;

pub use backend::{Backend, Native, Ownership, Prepare};
pub use context::{CloseToken, Config, Context};
pub use error::Error;
pub use gate::ExitLimits;
#[doc(hidden)]
pub use gate::{SystemThread, ThreadEnd};
pub use identity::Identity;
pub use lease::Lease;
#[doc(hidden)]
pub use ledger::{Book, Ledger, Ticket};
pub use object::{Object, ObjectLease};
pub use policy::Policy;
#[doc(hidden)]
pub use pool::Aside;
pub use request::Request;
pub use sharing::Sharing;
pub use stats::Stats;
pub use stream::{Stream, StreamId};
#[doc(hidden)]
pub use table::OwnPool;
pub use table::{Pending, Table};
