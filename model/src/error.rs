//! The core's error.

use std::fmt;

/// Why an operation failed. `E` is the platform's own error.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error<E> {
    /// The context is closing, closed or abandoned.
    Closed,
    /// The table was shut down, or the process is exiting.
    ShutDown,
    /// This process was forked from one that had used the table.
    Forked,
    /// The call could wait for ever, because this thread holds a lease or is inside a backend call or callback.
    WouldDeadlock,
    /// Every handle was in use, with no room for another, for as long as the lease could wait.
    Exhausted {
        /// The library that was asked.
        library: &'static str,
    },
    /// `close_timeout` ran out. The context stays closing.
    TimedOut {
        /// Each library that still has leases, with their number.
        leases: Vec<(&'static str, usize)>,
    },
    /// The policy or configuration makes no sense.
    InvalidPolicy {
        /// What is wrong with it.
        reason: &'static str,
    },
    /// A change to or from `per_thread` came after the library's first handle.
    PolicyFixed {
        /// The library in question.
        library: &'static str,
    },
    /// `warm_up` asked for more handles than the policy allows.
    BeyondCap {
        /// The number asked for.
        requested: usize,
        /// The most allowed.
        cap: usize,
    },
    /// An owned import names a context that is already open. No ownership was taken.
    AlreadyOpen,
    /// A backend call or callback panicked.
    Panicked {
        /// The panic's message.
        message: String,
    },
    /// The platform failed.
    Vendor(E),
}

impl<E: fmt::Display> fmt::Display for Error<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Closed => f.write_str("the context is closed"),
            Self::ShutDown => f.write_str("Leasehold was shut down, or the process is exiting"),
            Self::Forked => f.write_str("a forked child cannot use its parent's GPU state"),
            Self::WouldDeadlock => f.write_str(
                "waiting could deadlock: this thread holds a lease, or is inside a library call \
                 or close callback",
            ),
            Self::Exhausted { library } => {
                write!(f, "every {library} handle is in use, and the policy allows no more")
            }
            Self::TimedOut { leases } => {
                f.write_str("close timed out")?;
                if leases.is_empty() {
                    f.write_str("; a destroy or close callback is still running")?;
                }
                leases.iter().try_for_each(|(library, count)| {
                    let plural = if *count == 1 { "" } else { "s" };
                    write!(f, "; {library} still has {count} lease{plural}")
                })
            }
            Self::InvalidPolicy { reason } => write!(f, "invalid policy: {reason}"),
            Self::PolicyFixed { library } => {
                write!(
                    f,
                    "{library} cannot change to or from per_thread after its first lease or warm-up"
                )
            }
            Self::BeyondCap { requested, cap } => {
                write!(f, "cannot warm up {requested} handles: the policy's cap is {cap}")
            }
            Self::AlreadyOpen => {
                f.write_str("cannot take ownership of a context that is already open")
            }
            Self::Panicked { message } => {
                write!(f, "a library call or close callback panicked: {message}")
            }
            Self::Vendor(error) => error.fmt(f),
        }
    }
}

impl<E: fmt::Debug + fmt::Display> std::error::Error for Error<E> {}

/// The result of an operation on a context of platform `N`.
pub(crate) type Outcome<T, N> = Result<T, Error<<N as crate::Native>::Error>>;
