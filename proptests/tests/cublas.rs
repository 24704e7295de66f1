//! The lifecycles through the cuBLAS layer, on the test driver, which aborts where a real driver
//! would crash. The test builds that driver, and runs itself again with it: once for each seed,
//! because the driver remembers all that resets leave behind, and slows down as that grows.

#![cfg(all(not(loom), target_os = "linux"))]

use leasehold::cuda::{self, Config, Context, Cublas, Lease, Pool, Prepare};
use leasehold::cudarc::cublas::sys::{
    self as blas, cublasHandle_t, cublasMath_t, cublasPointerMode_t,
};
use leasehold::cudarc::driver::sys::{self, CUstream};
use leasehold::cudarc::driver::{CudaContext, CudaStream, result};
use leasehold::{CloseToken, Error, Policy, Result};
use leasehold_proptests::{
    Answer, Call, DEVICES, Declared, Fault, Library, Marks, Memory, Platform, Rule, Settings, View,
    check, policy, seeds,
};
use std::ffi::{CStr, c_char, c_int};
use std::process::{Command, Stdio};
use std::sync::{Arc, LazyLock, Mutex, Weak};
use std::time::Duration;

#[test]
fn lifecycles_through_cublas_match_the_reference_model() {
    const CHILD: &str = "LEASEHOLD_PROPTEST_CHILD";
    if let Ok(seed) = std::env::var(CHILD) {
        return check::<Cuda>(seed.parse().unwrap(), "regressions/cublas.txt");
    }
    let folder = std::env::var_os("LEASEHOLD_TEST_DRIVER").unwrap_or_else(|| {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../impl/test-driver/build.sh");
        let built = Command::new(script).stderr(Stdio::inherit()).output().unwrap();
        assert!(built.status.success(), "the test driver did not build");
        String::from_utf8(built.stdout).unwrap().trim_end().into()
    });
    for seed in seeds() {
        let mut child = Command::new(std::env::current_exe().unwrap());
        child.arg("--nocapture").env(CHILD, seed.to_string()).env("LD_LIBRARY_PATH", &folder);
        let output = child.output().unwrap();
        eprint!("{}", String::from_utf8_lossy(&output.stderr));
        assert!(
            output.status.success(),
            "LEASEHOLD_SEED={seed}, on the test driver: {}",
            output.status
        );
        let stdout = String::from_utf8_lossy(&output.stdout);
        println!("{}", stdout.lines().find(|line| line.contains("matched")).expect("no case ran"));
    }
}

/// The test driver's controls.
struct Controls {
    counter: unsafe extern "C" fn(*const c_char) -> u64,
    fail: unsafe extern "C" fn(*const c_char, u64, c_int),
    _driver: libloading::Library,
}

// SAFETY: cudarc loads the same library, and the signatures are those in docs/test-driver.md.
static CONTROLS: LazyLock<Controls> = LazyLock::new(|| unsafe {
    let driver = libloading::Library::new("libcuda.so.1").unwrap();
    let counter = *driver.get("test_driver_counter").expect("this is not the test driver");
    Controls { counter, fail: *driver.get("test_driver_fail").unwrap(), _driver: driver }
});

const FUNCTIONS: [&CStr; 2] = [c"cublasCreate", c"cublasDestroy"];
const INJECTED: i32 = blas::cublasStatus_t::CUBLAS_STATUS_INTERNAL_ERROR as i32;
const OUT_OF_MEMORY: i32 = blas::cublasStatus_t::CUBLAS_STATUS_ALLOC_FAILED as i32;

fn counter(name: &CStr) -> u64 {
    // SAFETY: the name is a C string.
    unsafe { (CONTROLS.counter)(name.as_ptr()) }
}

/// Other libraries, with cuBLAS's own handles.
struct Twin<const PROBE: bool = false>;

// SAFETY: its handles are cuBLAS's.
unsafe impl<const PROBE: bool> cuda::Library for Twin<PROBE> {
    const NAME: &'static str = "twin";
    const DEVICE_MEMORY: usize = 0;
    const STREAMS_PER_HANDLE: usize = 3;
    type Key = u8;
    type Handle = cublasHandle_t;

    unsafe fn create(_: &u8) -> Result<cublasHandle_t> {
        // SAFETY: passed on from the caller.
        unsafe { Cublas::create(&()) }
    }

    unsafe fn prepare(handle: &mut cublasHandle_t, stream: CUstream, needs: Prepare) -> Result<()> {
        // SAFETY: passed on from the caller.
        unsafe { Cublas::prepare(handle, stream, needs) }
    }

    unsafe fn destroy(handle: cublasHandle_t) -> Result<()> {
        // SAFETY: passed on from the caller.
        unsafe { Cublas::destroy(handle) }
    }
}

/// A lease of either library.
trait AnyLease {
    /// Checks the handle's context and stream, and then lends it to `routine`.
    fn with(&self, routine: &mut dyn FnMut(cublasHandle_t)) -> Result<()>;
}

/// A lease, and its stream, which is dropped after it.
#[expect(
    clippy::redundant_allocation,
    reason = "a lease may borrow the inner `Arc`, which must not move"
)]
struct Held<L: cuda::Library, S>(Lease<L, S>, Arc<Arc<CudaStream>>);

impl<L: cuda::Library<Handle = cublasHandle_t>, S> AnyLease for Held<L, S> {
    fn with(&self, routine: &mut dyn FnMut(cublasHandle_t)) -> Result<()> {
        self.0.call(|&handle| {
            assert_eq!(result::ctx::get_current(), Ok(Some(self.1.context().cu_ctx())));
            let mut stream = std::ptr::null_mut();
            // SAFETY: the handle is leased.
            unsafe { blas::cublasGetStream_v2(handle, &raw mut stream) }.result().unwrap();
            assert_eq!(stream.addr(), self.1.cu_stream().addr(), "Clean: the stream");
            routine(handle);
        })
    }
}

/// Keeps a lease together with the stream that it may borrow.
fn boxed<L: cuda::Library<Handle = cublasHandle_t>, S: 'static>(
    stream: &Arc<CudaStream>,
    lease: impl FnOnce(&'static Arc<CudaStream>) -> Result<Lease<L, S>>,
) -> Result<Box<dyn AnyLease>, Answer> {
    let stream = Arc::new(Arc::clone(stream));
    // SAFETY: the callers give the reference only to the lease, which `Held` drops first.
    let lease = lease(unsafe { &*Arc::as_ptr(&stream) }).map_err(refusal)?;
    Ok(Box::new(Held(lease, stream)))
}

fn config<L: cuda::Library<Handle = cublasHandle_t>>(settings: Settings) -> Config<L> {
    let mut config = Config::new();
    if let Some(rule) = settings.rule {
        config = config.policy(policy(rule));
    }
    if let Some(keys) = settings.max_keys {
        config = config.max_keys(keys);
    }
    if let Some(hook) = settings.hook {
        config = config.on_out_of_memory(move |gpu| hook.run(|| gpu.trim()));
    }
    if let Some(bytes) = settings.reserve() {
        config = config.reserve(bytes);
    }
    if let Some(mark) = settings.setups[0] {
        config = config.setup(move |&handle| {
            if mark > 0 {
                // SAFETY: a setup is given a live handle that nobody else uses.
                unsafe { blas::cublasSetSmCountTarget(handle, mark.into()) }.result().unwrap();
            }
            Ok(())
        });
    }
    config
}

/// The second mark is a place in this list.
const MATH_MODES: [cublasMath_t; 3] = [
    cublasMath_t::CUBLAS_DEFAULT_MATH,
    cublasMath_t::CUBLAS_TF32_TENSOR_OP_MATH,
    cublasMath_t::CUBLAS_PEDANTIC_MATH,
];

fn blas_config(settings: Settings) -> Config<Cublas> {
    let modes = settings.setups[1].map(|mark| MATH_MODES[usize::from(mark)]);
    modes.into_iter().fold(config(settings), Config::math_mode)
}

#[derive(Clone)]
enum AnyPool {
    Blas(Pool<Cublas>),
    Twin(Pool<Twin>),
}

type Order = leasehold_proptests::Order<AnyPool>;

fn lease_from_pool(order: &Order, stream: &Arc<CudaStream>) -> Result<Box<dyn AnyLease>, Answer> {
    let timeout = order.timeout.unwrap_or(Duration::MAX);
    match order.pool.as_ref().unwrap() {
        AnyPool::Blas(pool) => boxed(stream, |it| pool.request(it).timeout(timeout).lease()),
        AnyPool::Twin(pool) => {
            boxed(stream, |it| pool.request(it).key(&order.key).timeout(timeout).lease())
        }
    }
}

fn refusal(error: Error) -> Answer {
    match error {
        Error::Closed => Answer::Closed,
        Error::WouldDeadlock => Answer::WouldDeadlock,
        Error::Exhausted { .. } => Answer::Exhausted,
        Error::PolicyFixed { .. } => Answer::PolicyFixed,
        Error::BeyondCap { .. } => Answer::BeyondCap,
        Error::TimedOut { leases } => Answer::timed_out(&leases, ["cuBLAS", "twin"]),
        Error::Vendor { status: INJECTED | OUT_OF_MEMORY, .. } => Answer::Failed,
        other => panic!("{other:?}"),
    }
}

fn answer(outcome: Result<()>) -> Answer {
    outcome.map_or_else(refusal, |()| Answer::Done)
}

/// One life of a primary context.
struct Device {
    cuda: Arc<CudaContext>,
    /// Each stream's address. cudarc only borrows them, or it would destroy one again after a reset.
    streams: Vec<(Weak<CudaStream>, usize)>,
}

impl Device {
    fn start(ordinal: usize) -> Self {
        Self { cuda: CudaContext::new(ordinal).unwrap(), streams: Vec::new() }
    }

    /// Destroys the streams that nobody has, so that the new one takes an old address.
    fn new_stream(&mut self) -> Arc<CudaStream> {
        self.cuda.bind_to_thread().unwrap();
        for (_, address) in self.streams.extract_if(.., |(user, _)| user.strong_count() == 0) {
            // SAFETY: the stream is of this life, and its last user is gone.
            unsafe { result::stream::destroy(address as CUstream) }.unwrap();
        }
        let raw = result::stream::create(result::stream::StreamKind::NonBlocking).unwrap();
        // SAFETY: the stream is of this context, and only a reset ends it before its wrapper.
        let stream = unsafe { self.cuda.wrap_borrowed_stream(raw) };
        self.streams.push((Arc::downgrade(&stream), raw as usize));
        stream
    }
}

struct Cuda {
    devices: [Mutex<Device>; DEVICES],
    earlier_calls: [u64; 2],
}

impl Cuda {
    fn cuda(&self, device: usize) -> Arc<CudaContext> {
        Arc::clone(&self.devices[device].lock().unwrap().cuda)
    }
}

impl Platform for Cuda {
    type Context = Context;
    type Stream = Arc<CudaStream>;
    type Lease = Box<dyn AnyLease>;
    type Pool = AnyPool;

    const DECLARED: Option<[Declared; 2]> = Some([
        Declared { streams: 2, memory: Memory::Slight, bytes: 64 << 20 },
        Declared { streams: 3, memory: Memory::None, bytes: 0 },
    ]);

    fn new(_: [Declared; 2]) -> Self {
        let earlier_calls = FUNCTIONS.map(counter);
        let devices = std::array::from_fn(|ordinal| Mutex::new(Device::start(ordinal)));
        let platform = Self { devices, earlier_calls };
        platform.arm(Call::Create, Fault::default());
        platform.arm(Call::Destroy, Fault::default());
        // The process keeps the defaults of the last lifecycle. A hook that refuses is as good as none.
        let (rule, max_keys) = (Some(Rule::Pooled { keep: None, cap: None }), Some(usize::MAX));
        let undo =
            Settings { rule, max_keys, short: Some(false), hook: None, setups: [Some(0); 2] };
        cuda::set_default(blas_config(undo).on_out_of_memory(|_| false)).unwrap();
        cuda::set_default(config::<Twin>(undo).on_out_of_memory(|_| false)).unwrap();
        platform
    }

    fn reset(&self, ordinal: usize) {
        let mut device = self.devices[ordinal].lock().unwrap();
        // SAFETY: no call is in progress, and nothing of the old life is destroyed later.
        unsafe { sys::cuDevicePrimaryCtxReset_v2(device.cuda.cu_device()) }.result().unwrap();
        *device = Device::start(ordinal);
    }

    fn arm(&self, call: Call, fault: Fault) {
        let status = if fault.out_of_memory { OUT_OF_MEMORY } else { INJECTED };
        // SAFETY: the name is a C string.
        unsafe { (CONTROLS.fail)(FUNCTIONS[call as usize].as_ptr(), fault.times, status) };
    }

    fn calls(&self) -> [u64; 2] {
        [0, 1].map(|call| counter(FUNCTIONS[call]) - self.earlier_calls[call])
    }

    fn default_stream(&self, device: usize) -> Arc<CudaStream> {
        self.cuda(device).default_stream()
    }

    fn per_thread_stream(&self, device: usize) -> Arc<CudaStream> {
        self.cuda(device).per_thread_stream()
    }

    fn new_stream(&self, device: usize) -> Arc<CudaStream> {
        self.devices[device].lock().unwrap().new_stream()
    }

    fn open(&self, device: usize) -> Context {
        Context::of(&self.cuda(device)).unwrap()
    }

    fn lease_by_address(
        &self,
        _: usize,
        order: Order,
        stream: &Arc<CudaStream>,
    ) -> Result<Self::Lease, Answer> {
        if order.pool.is_some() {
            return lease_from_pool(&order, stream);
        }
        let timeout = order.timeout.unwrap_or(Duration::MAX);
        match order.library {
            Library::Blas if order.timeout.is_none() => boxed(stream, leasehold::cublas),
            Library::Blas => {
                boxed(stream, |it| cuda::request::<Cublas>(it).timeout(timeout).lease())
            }
            Library::Twin => boxed(stream, |it| {
                cuda::request::<Twin>(it).key(&order.key).timeout(timeout).lease()
            }),
        }
    }

    fn lease(gpu: &Context, order: Order, stream: &Arc<CudaStream>) -> Result<Self::Lease, Answer> {
        let Order { library, key, timeout, .. } = order;
        match (library, timeout) {
            _ if order.pool.is_some() => lease_from_pool(&order, stream),
            (Library::Blas, None) => boxed(stream, |it| gpu.lease::<Cublas>(it)),
            (Library::Blas, Some(Duration::ZERO)) => {
                boxed(stream, |it| gpu.try_lease::<Cublas>(it))
            }
            (Library::Blas, Some(timeout)) => {
                boxed(stream, |it| gpu.request::<Cublas>(it).timeout(timeout).lease())
            }
            (Library::Twin, None) => boxed(stream, |it| gpu.lease_keyed::<Twin>(&key, it)),
            (Library::Twin, Some(timeout)) => {
                boxed(stream, |it| gpu.request::<Twin>(it).key(&key).timeout(timeout).lease())
            }
        }
    }

    /// The label is the handle's address, which the test driver never repeats.
    fn inspect(lease: &Self::Lease, change_settings: bool) -> (u64, Marks) {
        use cublasPointerMode_t::{CUBLAS_POINTER_MODE_DEVICE, CUBLAS_POINTER_MODE_HOST};
        let (mut label, mut mode) = (0, CUBLAS_POINTER_MODE_DEVICE);
        let (mut target, mut math) = (0, MATH_MODES[0]);
        // SAFETY: the handle is leased.
        let mut routine = |handle: cublasHandle_t| unsafe {
            label = handle.addr() as u64;
            blas::cublasGetPointerMode_v2(handle, &raw mut mode).result().unwrap();
            blas::cublasGetSmCountTarget(handle, &raw mut target).result().unwrap();
            blas::cublasGetMathMode(handle, &raw mut math).result().unwrap();
            if change_settings {
                blas::cublasSetPointerMode_v2(handle, CUBLAS_POINTER_MODE_DEVICE).result().unwrap();
            }
        };
        lease.with(&mut routine).unwrap();
        assert_eq!(mode, CUBLAS_POINTER_MODE_HOST, "Clean: the settings");
        let math = MATH_MODES.iter().position(|it| *it == math).unwrap();
        (label, [target as u8, math as u8])
    }

    fn call(lease: &Self::Lease) -> Answer {
        answer(lease.with(&mut |_| ()))
    }

    fn configure(gpu: &Context, library: Library, rule: Rule) -> Answer {
        answer(match library {
            Library::Blas => gpu.configure::<Cublas>(policy(rule)),
            Library::Twin => gpu.configure::<Twin>(policy(rule)),
        })
    }

    fn configure_with(gpu: &Context, library: Library, settings: Settings) -> Answer {
        answer(match library {
            Library::Blas => gpu.configure_with(blas_config(settings)),
            Library::Twin => gpu.configure_with(config::<Twin>(settings)),
        })
    }

    fn set_default(&self, library: Library, pool: Option<&AnyPool>, settings: Settings) -> Answer {
        answer(match (pool, library) {
            (Some(AnyPool::Blas(pool)), _) => pool.configure(blas_config(settings)),
            (Some(AnyPool::Twin(pool)), _) => pool.configure(config(settings)),
            (None, Library::Blas) => cuda::set_default(blas_config(settings)),
            (None, Library::Twin) => cuda::set_default(config::<Twin>(settings)),
        })
    }

    fn warm_up(gpu: &Context, order: Order, stream: &Arc<CudaStream>, count: usize) -> Answer {
        answer(match (&order.pool, order.library) {
            (Some(AnyPool::Blas(pool)), _) => pool.request(stream).warm_up(count),
            (Some(AnyPool::Twin(pool)), _) => pool.request(stream).key(&order.key).warm_up(count),
            (None, Library::Blas) => gpu.warm_up::<Cublas>(stream, count),
            (None, Library::Twin) => gpu.request::<Twin>(stream).key(&order.key).warm_up(count),
        })
    }

    fn on_close(
        gpu: &Context,
        callback: impl FnOnce() + Send + 'static,
    ) -> Result<CloseToken, Answer> {
        let address = gpu.as_native().addr();
        let in_its_context = move || {
            assert_eq!(result::ctx::get_current().unwrap().map(<*mut _>::addr), Some(address));
            callback();
        };
        gpu.on_close(in_its_context).map_err(refusal)
    }

    fn trim(gpu: &Context) -> usize {
        gpu.trim()
    }

    fn trim_to(gpu: &Context, library: Library, floor: usize) -> usize {
        match library {
            Library::Blas if floor == 0 => gpu.trim_of::<Cublas>(),
            Library::Blas => gpu.trim_to::<Cublas>(floor),
            Library::Twin => gpu.trim_to::<Twin>(floor),
        }
    }

    fn close(gpu: &Context, wait: bool) -> Answer {
        answer(if wait { gpu.close() } else { gpu.close_timeout(Duration::ZERO) })
    }

    fn abandon(gpu: &Context) {
        gpu.abandon();
    }

    fn make_pool(&self, library: Library, settings: Settings) -> AnyPool {
        match library {
            Library::Blas => AnyPool::Blas(Pool::new(blas_config(settings)).unwrap()),
            Library::Twin => AnyPool::Twin(Pool::new(config(settings)).unwrap()),
        }
    }

    fn trim_pool(pool: &AnyPool, floor: usize) -> usize {
        match pool {
            AnyPool::Blas(pool) => pool.trim_to(floor),
            AnyPool::Twin(pool) => pool.trim_to(floor),
        }
    }

    fn drop_pool(pool: AnyPool) -> Answer {
        drop(pool);
        Answer::Done
    }

    fn view(gpu: &Context) -> View {
        View::new(gpu.configure::<Twin<true>>(Policy::pooled()).is_ok(), &gpu.stats())
    }

    fn view_pool(pool: &AnyPool) -> View {
        let stats = match pool {
            AnyPool::Blas(pool) => pool.stats(),
            AnyPool::Twin(pool) => pool.stats(),
        };
        View::new(true, &stats)
    }

    fn audit(&self, _: &Context, _: bool) {
        assert_eq!(counter(c"implicit_binds"), 0, "a library call had no context current");
    }
}
