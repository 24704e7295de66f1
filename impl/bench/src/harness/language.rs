//! What the harness needs from the contenders of one language.

use super::Lane;
use std::time::Duration;

/// How a thread gets a handle.
#[derive(Clone, Copy)]
pub enum Way {
    Lease,
    /// That many plain handles, each behind a mutex. Thread `i` uses handle `i` modulo their number.
    Mutexes(usize),
    /// A plain handle for each thread, which is moved only if the thread changes stream.
    HandleEach,
}

impl Way {
    pub fn name(self) -> String {
        match self {
            Self::Lease => "default".into(),
            Self::Mutexes(1) => "mutex".into(),
            Self::Mutexes(count) => format!("mutex{count}"),
            Self::HandleEach => "each".into(),
        }
    }

    /// How many plain handles that many threads use.
    pub fn plain_handles(self, threads: usize) -> usize {
        match self {
            Self::Lease => 0,
            Self::Mutexes(count) => count.min(threads),
            Self::HandleEach => threads,
        }
    }
}

/// What a thread does while it has the handle.
#[derive(Clone, Copy)]
pub enum Action {
    Gemm,
    /// A time of zero gives the handle back at once.
    Sleep(Duration),
}

/// Gets a handle for the lane, does the action and gives the handle back. Returns how long it took to
/// get the handle, or nothing after a failure.
pub type Client<'a> = Box<dyn FnMut(&Lane, Action) -> Option<Duration> + 'a>;

/// Each function needs the context to be current.
pub trait Language: Sync {
    fn name(&self) -> &'static str;

    /// Destroys Leasehold's handles, and sets the policy: the default, `shared()` for a cap of 1, or
    /// else that cap.
    fn empty_pool(&self, cap: Option<usize>);

    /// How many cuBLAS handles Leasehold has now.
    fn pool_handles(&self) -> usize;

    fn add_plain_handle(&mut self);

    /// The plain handles that `way` needs must exist, and no two live clients may have the same `thread`.
    fn client(&self, way: Way, thread: usize) -> Client<'_>;

    /// Calls `during` with the address of a handle that is leased for the lane.
    fn with_lease(&self, lane: &Lane, during: &mut dyn FnMut(usize));

    /// Leases from a library whose create takes 15 ms, and then trims that library.
    fn lease_and_trim_slow_library(&self, lane: &Lane);
}
