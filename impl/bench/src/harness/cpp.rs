//! The contenders in C++, which are in `impl/c/bench/load.cpp`.

use super::lane::SIDE;
use super::{Action, Client, Lane, Language, Way};
use leasehold::cudarc::driver::sys::{CUdeviceptr, CUstream};
use libloading::Library;
use std::ffi::c_void;
use std::time::Duration;

/// `job`.
#[repr(C)]
struct Job {
    stream: CUstream,
    input: CUdeviceptr,
    output: CUdeviceptr,
    sleep_ns: i64,
    side: i32,
}

impl Job {
    fn new(lane: &Lane, action: Action) -> Self {
        let (side, sleep_ns) = match action {
            Action::Gemm => (SIDE, 0),
            Action::Sleep(time) => (0, time.as_nanos() as i64),
        };
        let [input, output] = lane.addresses();
        Self { stream: lane.stream().cu_stream(), input, output, sleep_ns, side }
    }
}

/// A pointer to a `plain`.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct Plain(*mut c_void);

// SAFETY: threads share one only through its mutex.
unsafe impl Sync for Plain {}

type During = unsafe extern "C" fn(*mut c_void, usize);

pub struct Cpp {
    empty_pool: extern "C" fn(u32),
    pool_handles: extern "C" fn() -> u64,
    create_plain: extern "C" fn() -> Plain,
    destroy_plain: unsafe extern "C" fn(Plain),
    run_leased: unsafe extern "C" fn(&Job) -> i64,
    run_locked: unsafe extern "C" fn(Plain, &Job) -> i64,
    run_owned: unsafe extern "C" fn(Plain, &Job) -> i64,
    with_lease: unsafe extern "C" fn(CUstream, During, *mut c_void),
    lease_and_trim_slow_library: unsafe extern "C" fn(CUstream),
    plain: Vec<Plain>,
}

impl Cpp {
    pub fn new(library: &'static Library) -> Result<Self, libloading::Error> {
        // SAFETY: these are the signatures in that file, and the library is never unloaded.
        unsafe {
            Ok(Self {
                empty_pool: *library.get("empty_pool")?,
                pool_handles: *library.get("pool_handles")?,
                create_plain: *library.get("create_plain")?,
                destroy_plain: *library.get("destroy_plain")?,
                run_leased: *library.get("run_leased")?,
                run_locked: *library.get("run_locked")?,
                run_owned: *library.get("run_owned")?,
                with_lease: *library.get("with_lease")?,
                lease_and_trim_slow_library: *library.get("lease_and_trim_slow_library")?,
                plain: Vec::new(),
            })
        }
    }
}

impl Language for Cpp {
    fn name(&self) -> &'static str {
        "cpp"
    }

    fn empty_pool(&self, cap: Option<usize>) {
        (self.empty_pool)(cap.unwrap_or(0) as u32);
    }

    fn pool_handles(&self) -> usize {
        (self.pool_handles)() as usize
    }

    fn add_plain_handle(&mut self) {
        self.plain.push((self.create_plain)());
    }

    fn client(&self, way: Way, thread: usize) -> Client<'_> {
        Box::new(move |lane, action| {
            let job = Job::new(lane, action);
            // SAFETY: the lane is alive, and no other thread has this one's number.
            let nanos = unsafe {
                match way {
                    Way::Lease => (self.run_leased)(&job),
                    Way::Mutexes(count) => (self.run_locked)(self.plain[thread % count], &job),
                    Way::HandleEach => (self.run_owned)(self.plain[thread], &job),
                }
            };
            nanos.try_into().ok().map(Duration::from_nanos)
        })
    }

    fn with_lease(&self, lane: &Lane, mut during: &mut dyn FnMut(usize)) {
        unsafe extern "C" fn call(during: *mut c_void, handle: usize) {
            // SAFETY: it is the pointer that is passed below.
            unsafe { (*during.cast::<&mut dyn FnMut(usize)>())(handle) }
        }
        // SAFETY: the stream and the closure outlive the call.
        unsafe { (self.with_lease)(lane.stream().cu_stream(), call, (&raw mut during).cast()) }
    }

    fn lease_and_trim_slow_library(&self, lane: &Lane) {
        // SAFETY: the stream is alive.
        unsafe { (self.lease_and_trim_slow_library)(lane.stream().cu_stream()) }
    }
}

impl Drop for Cpp {
    fn drop(&mut self) {
        // SAFETY: every client borrowed `self`, and so has ended.
        self.plain.drain(..).for_each(|plain| unsafe { (self.destroy_plain)(plain) });
    }
}
