//! cuSOLVER.

use super::lifecycle::{Subject, library_cases};
use super::{address, numbers, untracked};
use crate::harness::on_gpu;
use crate::support::controls::Controls;
use leasehold::cuda::{Config, Context, Cusolver, Lease};
use leasehold::cudarc::cusolver::sys;
use leasehold::cudarc::driver::sys::CUstream;
use leasehold::cudarc::driver::{CudaSlice, CudaStream};
use libloading::Library;
use std::ptr::null_mut;
use std::sync::Arc;

library_cases! {
    Cusolver;
    AnyDriver: settings_are_restored, the_deterministic_mode_is_set_once;
    TestDriver: no_stream_gets_the_handles_own_workspace;
    Gpu: cholesky_matches_the_cpu, a_graph_replays_after_a_trim, a_new_stream_may_reuse_a_busy_ones_address;
}

impl Subject for Cusolver {
    const STEM: &str = "cusolver";
    const MIB: i64 = 32;
    const LEASE: fn(&Arc<CudaStream>) -> leasehold::Result<Lease<Self>> = leasehold::cusolver;

    fn bound(handle: sys::cusolverDnHandle_t) -> Option<CUstream> {
        let mut stream = null_mut();
        // SAFETY: the handle is leased.
        unsafe { sys::cusolverDnGetStream(handle, &raw mut stream) }.result().unwrap();
        Some(stream.cast())
    }
}

/// Each mode, with a value that is not its default.
const MODES: [(&str, i32); 7] = [
    ("DeterministicMode", 2),
    ("MathMode", 2),
    ("EmulationStrategy", 2),
    ("EmulationSpecialValuesSupport", 1),
    ("FixedPointEmulationMantissaControl", 1),
    ("FixedPointEmulationMaxMantissaBitCount", 40),
    ("FixedPointEmulationMantissaBitOffset", 3),
];

/// Fault: the mode is lost when the defaults are restored.
fn the_deterministic_mode_is_set_once() {
    let (cuda, stream) = untracked();
    let gpu = Context::of(&cuda).unwrap();
    for (deterministic, wanted) in [(false, 2), (true, 1)] {
        gpu.configure_with(Config::<Cusolver>::new().deterministic(deterministic)).unwrap();
        // A later setup leaves the mode as it is.
        gpu.configure_with(Config::<Cusolver>::new().setup(|_| Ok(()))).unwrap();
        for _ in 0..2 {
            let (lease, mut mode) = (leasehold::cusolver(&stream).unwrap(), 0_i32);
            // SAFETY: the handle is leased, and the mode is an `int`.
            unsafe { sys::cusolverDnGetDeterministicMode(*lease.handle(), (&raw mut mode).cast()) }
                .result()
                .unwrap();
            assert_eq!(mode, wanted);
        }
    }
}

fn settings_are_restored() {
    type Get = unsafe extern "C" fn(sys::cusolverDnHandle_t, *mut i32) -> i32;
    type Set = unsafe extern "C" fn(sys::cusolverDnHandle_t, i32) -> i32;
    let (cuda, stream) = untracked();
    let other = cuda.new_stream().unwrap();
    let lease = leasehold::cusolver(&stream).unwrap();
    let handle = *lease.handle();
    // SAFETY: the library is loaded already, the signatures are its own, and the handle is leased
    // at each call.
    unsafe {
        let files = ["libcusolver.so", "libcusolver.so.12", "libcusolver.so.11"];
        let library = files.into_iter().find_map(|file| Library::new(file).ok()).unwrap();
        let get = |name: &str| {
            let (get, mut value) =
                (library.get::<Get>(format!("cusolverDnGet{name}").as_str()).ok()?, 0);
            assert_eq!(get(handle, &raw mut value), 0, "{name}");
            Some(value)
        };
        let defaults = MODES.map(|(name, _)| get(name));
        assert!(on_gpu() || defaults.iter().all(Option::is_some));
        for ((name, value), default) in MODES.into_iter().zip(defaults) {
            let Some(default) = default else { continue };
            let set = library.get::<Set>(format!("cusolverDnSet{name}").as_str()).unwrap();
            assert_eq!((set(handle, value), get(name)), (0, Some(value)), "{name}");
            assert_ne!(value, default, "{name}");
            println!("cuSOLVER: {name} changed from {default} to {value}");
        }
        sys::cusolverDnSetStream(handle, other.cu_stream().cast()).result().unwrap();
        drop(lease);

        let lease = leasehold::cusolver(&stream).unwrap();
        assert_eq!(*lease.handle(), handle);
        assert_eq!(MODES.map(|(name, _)| get(name)), defaults);
        assert_eq!(Cusolver::bound(handle), Some(stream.cu_stream()));
    }
}

/// Factors `L Lᵀ`, which the CPU built from a known `L`. A positive diagonal makes that unique.
fn cholesky_matches_the_cpu() {
    const N: usize = 200;
    let cells = || (0..N * N).map(|index| (index % N, index / N));
    let mut factor = numbers::<f64>(N * N, 1);
    for (row, column) in cells().filter(|(row, column)| row <= column) {
        factor[column * N + row] = if row == column { 100.0 } else { 0.0 };
    }
    let product =
        |(row, column)| (0..N).map(|i| factor[i * N + row] * factor[i * N + column]).sum();
    let matrix: Vec<f64> = cells().map(product).collect();

    let (_, stream) = untracked();
    let (matrix, info) = (stream.clone_htod(&matrix).unwrap(), stream.clone_htod(&[-1]).unwrap());
    let (lower, n, mut size) = (sys::cublasFillMode_t::CUBLAS_FILL_MODE_LOWER, N as i32, 0);
    let lease = leasehold::cusolver(&stream).unwrap();
    let (handle, a) = (*lease.handle(), address(&matrix));
    // SAFETY: the matrix is N by N, and the buffer has the size asked for.
    unsafe {
        sys::cusolverDnDpotrf_bufferSize(handle, lower, n, a, n, &raw mut size).result().unwrap();
        let buffer = stream.alloc_zeros::<f64>(size.max(1) as usize).unwrap();
        sys::cusolverDnDpotrf(
            handle,
            lower,
            n,
            a,
            n,
            address(&buffer),
            size,
            address::<i32, _>(&info),
        )
        .result()
        .unwrap();
    }
    assert_eq!(stream.clone_dtoh(&info).unwrap(), [0]);
    let found = stream.clone_dtoh(&matrix).unwrap();
    for (row, column) in cells().filter(|(row, column)| row >= column) {
        let (found, expected) = (found[column * N + row], factor[column * N + row]);
        assert!((found - expected).abs() < 1e-9, "({row}, {column}) is {found}, not {expected}");
    }
    println!("cuSOLVER: a {N} x {N} Cholesky factor is within 1e-9 of the CPU's");
}

/// Fault: a graph, or a later stream at the same address, uses memory inside the handle.
fn no_stream_gets_the_handles_own_workspace() {
    let (controls, (cuda, stream)) = (Controls::find().unwrap(), untracked());
    let mut plain = null_mut();
    // SAFETY: a context is current, and the handle is ours.
    unsafe {
        sys::cusolverDnCreate(&raw mut plain).result().unwrap();
        sys::cusolverDnSetStream(plain, stream.cu_stream().cast()).result().unwrap();
        assert_ne!(controls.workspace(plain.cast()), 0);
        sys::cusolverDnDestroy(plain).result().unwrap();
    }
    for _ in 0..3 {
        let lease = leasehold::cusolver(&cuda.new_stream().unwrap()).unwrap();
        assert_eq!(controls.workspace(lease.handle().cast()), 0);
    }
    assert_eq!(Context::of(&cuda).unwrap().trim(), 1);
    assert_eq!(controls.counter("live_streams"), 1);
}

/// The QR factorisation of a tall matrix, whose GEMMs use a workspace.
struct Qr {
    input: CudaSlice<f32>,
    matrix: CudaSlice<f32>,
    tau: CudaSlice<f32>,
    buffer: CudaSlice<f32>,
    info: CudaSlice<i32>,
}

impl Qr {
    const ROWS: i32 = 65_536;
    const COLUMNS: i32 = 256;

    fn new(stream: &Arc<CudaStream>, seed: u64) -> Self {
        let (mut random, len) =
            (fastrand::Rng::with_seed(seed), (Self::ROWS * Self::COLUMNS) as usize);
        let input = stream.clone_htod(&(0..len).map(|_| random.f32()).collect::<Vec<_>>()).unwrap();
        let [matrix, tau, buffer] =
            [len, Self::COLUMNS as usize, 4 * len].map(|len| stream.alloc_zeros(len).unwrap());
        let info = stream.alloc_zeros(1).unwrap();
        stream.synchronize().unwrap();
        Self { input, matrix, tau, buffer, info }
    }

    fn launch(&mut self, stream: &Arc<CudaStream>) {
        stream.memcpy_dtod(&self.input, &mut self.matrix).unwrap();
        let (m, n, size) = (Self::ROWS, Self::COLUMNS, self.buffer.len() as i32);
        let (a, tau, buffer) = (address(&self.matrix), address(&self.tau), address(&self.buffer));
        // SAFETY: the arrays cover the shape, and cuSOLVER checks the buffer's size.
        let factor = |&handle: &_| unsafe {
            sys::cusolverDnSgeqrf(handle, m, n, a, m, tau, buffer, size, address(&self.info))
        };
        leasehold::cusolver(stream).unwrap().call(factor).unwrap().result().unwrap();
    }

    /// Also clears it, so that it cannot pass twice.
    fn take_result(&mut self) -> Vec<f32> {
        let stream = self.tau.stream().clone();
        stream.context().synchronize().unwrap();
        let tau = stream.clone_dtoh(&self.tau).unwrap();
        stream.memset_zeros(&mut self.tau).unwrap();
        stream.synchronize().unwrap();
        assert!(tau.iter().all(|tau| (1.0..=2.0).contains(tau)));
        tau
    }
}

fn assert_close(found: &[f32], expected: &[f32]) {
    assert!(found.iter().zip(expected).all(|(found, expected)| (found - expected).abs() < 1e-4));
}

/// Fault: the graph writes to the workspace of a handle that is gone.
fn a_graph_replays_after_a_trim() {
    use leasehold::cudarc::driver::sys::{
        CUgraphInstantiate_flags as Flags, CUstreamCaptureMode as Mode,
    };
    let (cuda, stream) = untracked();
    let mut qr = Qr::new(&stream, 1);
    qr.launch(&stream);
    let expected = qr.take_result();
    stream.begin_capture(Mode::CU_STREAM_CAPTURE_MODE_GLOBAL).unwrap();
    qr.launch(&stream);
    let graph = stream
        .end_capture(Flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH)
        .unwrap()
        .unwrap();
    assert_eq!(Context::of(&cuda).unwrap().trim(), 1);
    let successor = stream.alloc_zeros::<u64>(32 << 20).unwrap();
    graph.launch().unwrap();
    assert_close(&qr.take_result(), &expected);
    assert!(stream.clone_dtoh(&successor).unwrap().iter().all(|&word| word == 0));
}

/// Fault: the work of both streams shares the handle's workspace.
fn a_new_stream_may_reuse_a_busy_ones_address() {
    let (cuda, home) = untracked();
    let mut jobs: Vec<_> = (0..4).map(|seed| Qr::new(&home, seed)).collect();
    jobs.iter_mut().for_each(|qr| qr.launch(&cuda.new_stream().unwrap()));
    let found: Vec<_> = jobs.iter_mut().map(Qr::take_result).collect();
    for (qr, found) in jobs.iter_mut().zip(found) {
        qr.launch(&home);
        assert_close(&found, &qr.take_result());
    }
}
