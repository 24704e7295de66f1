//! The error type that all platforms and libraries share.

use std::convert::Infallible;
use std::fmt;

type CoreError<E> = leasehold_model::Error<E>;

/// A result with Leasehold's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation failed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// The context is closing, closed, abandoned or was reset.
    Closed,
    /// `shutdown` was called, or the process is exiting.
    ShutDown,
    /// This process was forked from one that had used Leasehold with the same platform.
    Forked,
    /// The call could wait for ever, because this thread holds a lease or is inside a library call or
    /// callback.
    WouldDeadlock,
    /// Every handle was in use, with no room for another, for as long as the lease could wait.
    Exhausted {
        /// The library that was asked.
        library: &'static str,
    },
    /// `close_timeout` reached its timeout. The context goes on refusing leases.
    TimedOut {
        /// Each library that still has leases, with their number.
        leases: Vec<(&'static str, usize)>,
    },
    /// The policy is not valid.
    InvalidPolicy {
        /// What is wrong with it.
        reason: &'static str,
    },
    /// A change to or from `per_thread` came after the pool's first handle.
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
    /// `from_native` was asked to own a context that is already open. It took no ownership.
    AlreadyOpen,
    /// A library call or callback panicked.
    Panicked {
        /// The panic's message.
        message: String,
    },
    /// A stream or object belongs to another context.
    WrongContext,
    /// `from_native` was given a null handle.
    NullHandle {
        /// The kind of object that was expected.
        kind: &'static str,
    },
    /// There is no device with this ordinal.
    NoSuchDevice {
        /// The ordinal asked for.
        ordinal: usize,
        /// How many devices there are.
        count: usize,
    },
    /// A shared library could not be loaded, or is of a version that cannot be used.
    MissingLibrary {
        /// Its name.
        library: &'static str,
        /// What was tried.
        detail: String,
    },
    /// A shared library lacks a function, probably because it is too old.
    MissingSymbol {
        /// Its name.
        library: &'static str,
        /// The function.
        symbol: &'static str,
    },
    /// `guard_exit` cannot work in this process.
    #[non_exhaustive]
    CannotGuardExit {
        /// Why not.
        reason: String,
    },
    /// The OpenCL loader found no platform: no driver is installed.
    NoPlatform,
    /// An OpenCL program did not compile.
    Build {
        /// The compiler's log for each device, under that device's name.
        log: String,
    },
    /// A kernel was launched with an argument that the current lease has not set.
    ArgumentNotSet {
        /// The first such argument.
        index: usize,
    },
    /// A transfer reaches past the end of a buffer. All three numbers count elements.
    OutOfRange {
        /// Where the transfer starts.
        offset: usize,
        /// How long it is.
        count: usize,
        /// How long the buffer is.
        len: usize,
    },
    /// An argument is not valid for the call.
    InvalidInput {
        /// What is wrong with it.
        reason: &'static str,
    },
    /// A vendor's call failed.
    Vendor {
        /// The library that was called: its `Library::NAME`, `cuda::DRIVER_NAME` or "OpenCL".
        library: &'static str,
        /// The status it returned.
        status: i32,
        /// The name of that status, and of the call where it is known.
        detail: String,
    },
}

/// What [`Error::blame_memory`] writes. The `Vendor` variant has no field for it.
const OUT_OF_MEMORY: &str = "the device is out of memory";

impl Error {
    /// An [`Error::Vendor`], for the functions of your own `Library`. `detail` names the status, and
    /// the call that returned it.
    pub fn vendor(library: &'static str, status: i32, detail: impl Into<String>) -> Self {
        Self::Vendor { library, status, detail: detail.into() }
    }

    /// Whether a call failed for lack of memory. Either its status says so, or it was the create of
    /// a handle and the device was nearly full.
    #[must_use]
    pub fn is_out_of_memory(&self) -> bool {
        let Self::Vendor { library, status, detail } = self else { return false };
        let says_so = matches!(
            (*library, *status),
            ("the CUDA driver" | "cuSOLVER" | "cuSPARSE", 2)
                | ("cuBLAS" | "cuBLASLt", 3)
                | ("cuDNN", 2 | 4003 | 4004)
                | ("OpenCL", -4 | -6)
        );
        says_so || detail.contains(OUT_OF_MEMORY)
    }

    #[cfg(any(feature = "cuda-raw", feature = "opencl"))]
    pub(crate) fn cannot_guard_exit(reason: impl Into<String>) -> Self {
        Self::CannotGuardExit { reason: reason.into() }
    }

    /// Adds to a vendor's error that memory was short, and what a `trim` could free.
    #[cfg(feature = "cuda-raw")]
    pub(crate) fn blame_memory(&mut self, free_mib: Option<usize>, idle_handles: usize) {
        if let Self::Vendor { detail, .. } = self {
            let free = free_mib.map_or_else(String::new, |free| format!("{free} MiB free and "));
            let plural = if idle_handles == 1 { "" } else { "s" };
            *detail += &format!(
                "; {OUT_OF_MEMORY}, with {free}{idle_handles} idle handle{plural} that a trim would destroy"
            );
        }
    }
}

/// Converts to and from the core's error for the variants that both have, so that their messages
/// are written only in the core.
macro_rules! shared_with_core {
    ($($variant:ident $({ $($field:ident),* })?),*) => {
        impl Error {
            #[cold]
            #[cfg_attr(not(any(feature = "cuda-raw", feature = "opencl")), expect(dead_code))]
            pub(crate) fn from_core(error: CoreError<Self>) -> Self {
                match error {
                    $(CoreError::$variant $({ $($field),* })? => Self::$variant $({ $($field),* })?,)*
                    CoreError::Vendor(error) => error,
                    // Only a newer version of the core can have other variants.
                    other => Self::Vendor { library: "Leasehold", status: -1, detail: other.to_string() },
                }
            }

            fn to_core(&self) -> Option<CoreError<Infallible>> {
                match self.clone() {
                    $(Self::$variant $({ $($field),* })? => Some(CoreError::$variant $({ $($field),* })?),)*
                    _ => None,
                }
            }
        }
    };
}

shared_with_core!(
    Closed,
    ShutDown,
    Forked,
    WouldDeadlock,
    Exhausted { library },
    TimedOut { leases },
    InvalidPolicy { reason },
    PolicyFixed { library },
    BeyondCap { requested, cap },
    AlreadyOpen,
    Panicked { message }
);

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::WrongContext => f.write_str("the stream or object belongs to another context"),
            Self::NullHandle { kind } => write!(f, "the native {kind} is null"),
            Self::NoSuchDevice { ordinal, count } => {
                write!(f, "there is no device {ordinal}: the driver has {count}")
            }
            Self::MissingLibrary { library, detail } => {
                write!(f, "cannot load {library}: {detail}")
            }
            Self::MissingSymbol { library, symbol } => {
                write!(f, "{library} lacks {symbol}, and may be too old")
            }
            Self::CannotGuardExit { reason } => write!(
                f,
                "cannot guard the exit: {reason}; call prepare_exit before the process exits instead"
            ),
            Self::NoPlatform => f.write_str("OpenCL has no platform: install a driver for it"),
            Self::Build { log } => write!(f, "the OpenCL program did not build:\n{log}"),
            Self::ArgumentNotSet { index } => {
                write!(f, "kernel argument {index} has not been set in this lease")
            }
            Self::OutOfRange { offset, count, len } => {
                write!(f, "{count} elements at offset {offset} do not fit a buffer of {len}")
            }
            Self::InvalidInput { reason } => write!(f, "invalid input: {reason}"),
            Self::Vendor { library, status, detail } => {
                write!(f, "{library} failed with status {status}: {detail}")
            }
            shared => match shared.to_core() {
                Some(error) => error.fmt(f),
                None => fmt::Debug::fmt(shared, f),
            },
        }
    }
}

impl std::error::Error for Error {}
