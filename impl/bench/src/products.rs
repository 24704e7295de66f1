//! The cost of real work through a lease.

use crate::cpp::{self, Cpp};
use crate::lookups::{with_mutex, with_thread_local};
use crate::race::{Contender, race};
use crate::report::Report;
use leasehold::Policy;
use leasehold::cuda::{Context, Cublas, request};
use leasehold::cudarc::cublas::sys::cublasOperation_t::CUBLAS_OP_N;
use leasehold::cudarc::cublas::{CudaBlas, Gemm, GemmConfig};
use leasehold::cudarc::driver::{CudaContext, CudaSlice, CudaStream, DevicePtr};
use std::sync::{Arc, Barrier, Mutex};
use std::thread;

/// `c = ab`, where `c` is `side` square and the sum is `depth` long.
pub fn shape(side: i32, depth: i32) -> GemmConfig<f32> {
    let (transa, transb, m, n, k) = (CUBLAS_OP_N, CUBLAS_OP_N, side, side, depth);
    GemmConfig { transa, transb, m, n, k, alpha: 1.0, lda: m, ldb: k, beta: 0.0, ldc: m }
}

/// One stream with its own handle and matrices: `c` is `side` square, and `a` and `b` are `depth` deep.
struct Lane {
    stream: Arc<CudaStream>,
    own: CudaBlas,
    job: Job,
}

struct Job {
    cfg: GemmConfig<f32>,
    a: CudaSlice<f32>,
    b: CudaSlice<f32>,
    c: CudaSlice<f32>,
}

impl Job {
    #[inline]
    fn run(&mut self, blas: &impl Gemm<f32>) {
        // SAFETY: `Lane::new` sized the matrices for this shape.
        unsafe { blas.gemm(self.cfg, &self.a, &self.b, &mut self.c) }.unwrap();
    }
}

impl Lane {
    fn new(cuda: &Arc<CudaContext>, side: i32, depth: i32) -> Self {
        let stream = cuda.new_stream().unwrap();
        let values: Vec<f32> =
            (0..side * depth).map(|index| (index % 251) as f32 / 251.0 - 0.5).collect();
        let job = Job {
            cfg: shape(side, depth),
            a: stream.clone_htod(&values).unwrap(),
            b: stream.clone_htod(&values).unwrap(),
            c: stream.alloc_zeros((side * side) as usize).unwrap(),
        };
        Self { own: CudaBlas::new(Arc::clone(&stream)).unwrap(), stream, job }
    }

    fn leased(&mut self) {
        self.job.run(&leasehold::cublas(&self.stream).unwrap());
    }

    fn owned(&mut self) {
        self.job.run(&self.own);
    }

    fn thread_local(&mut self) {
        with_thread_local(&self.stream, |blas| self.job.run(blas));
    }

    fn locked(&mut self, shared: &Mutex<CudaBlas>) {
        with_mutex(shared, &self.stream, |blas| self.job.run(blas));
    }

    fn in_cpp(&mut self, gemm: cpp::Gemm) {
        let Job { cfg, a, b, c } = &self.job;
        let [a, b, c] = [a, b, c].map(|matrix| matrix.device_ptr(&self.stream).0);
        // SAFETY: the matrices are square, alive and used on this stream alone.
        unsafe { gemm(self.stream.cu_stream(), cfg.m, a, b, c) };
    }

    /// Waits for the product, and returns its bits.
    fn result(&self) -> Vec<u32> {
        self.stream.clone_dtoh(&self.job.c).unwrap().into_iter().map(f32::to_bits).collect()
    }

    fn wait(&mut self) {
        self.stream.synchronize().unwrap();
    }

    /// Runs `step` as the whole life of a new thread. `CudaBlas` needs its context bound for it.
    fn on_new_thread(&mut self, bind: bool, step: fn(&mut Self)) {
        let life = || {
            if bind {
                self.stream.context().bind_to_thread().unwrap();
            }
            step(self);
        };
        thread::scope(|scope| scope.spawn(life).join().unwrap());
    }
}

pub fn run(cuda: &Arc<CudaContext>, cpp: Option<Cpp>, report: &mut Report) {
    let shared = Mutex::new(CudaBlas::new(cuda.default_stream()).unwrap());
    let small = || Lane::new(cuda, 32, 32);
    let mut add = |work: &str, samples: Vec<(&str, Vec<f64>)>| {
        report.add(work, "ns", samples);
        Context::of(cuda).unwrap().trim();
    };

    let mut contenders = vec![
        Contender::new("Leasehold", 500, |lane: &mut Lane, _| lane.leased()),
        Contender::new("own CudaBlas", 500, |lane: &mut Lane, _| lane.owned()),
        Contender::new("with_cudarc", 500, |lane: &mut Lane, _| {
            request::<Cublas>(&lane.stream).with_cudarc(|blas| lane.job.run(blas)).unwrap();
        }),
        Contender::new("thread_local!", 500, |lane: &mut Lane, _| lane.thread_local()),
        Contender::new("mutex", 100, |lane: &mut Lane, _| lane.locked(&shared)),
        Contender::new("CudaBlas per call", 2, |lane: &mut Lane, _| {
            lane.job.run(&CudaBlas::new(Arc::clone(&lane.stream)).unwrap());
        }),
    ];
    for (name, gemm) in cpp.iter().flat_map(|it| {
        [
            ("C++", it.gemm_leased),
            ("C++ keeping settings", it.gemm_keeping_settings),
            ("C++ own handle", it.gemm_in_hand),
        ]
    }) {
        contenders.push(Contender::new(name, 500, move |lane: &mut Lane, _| lane.in_cpp(gemm)));
    }
    add("32x32 GEMM, 1 thread", race(1, 101, small, Lane::wait, &contenders));
    cpp.inspect(|cpp| _ = (cpp.trim)());

    let contenders = [
        Contender::new("Leasehold", 4, |lane: &mut Lane, _| {
            lane.on_new_thread(false, Lane::leased)
        }),
        Contender::new("thread_local!", 4, |lane: &mut Lane, _| {
            lane.on_new_thread(true, Lane::thread_local)
        }),
    ];
    add("new thread, one GEMM, exit", race(1, 1_001, small, Lane::wait, &contenders));

    let contenders = [
        Contender::new("Leasehold", 320, |lanes: &mut Vec<Lane>, turn| lanes[turn % 16].leased()),
        Contender::new("a handle per stream", 320, |lanes: &mut Vec<Lane>, turn| {
            lanes[turn % 16].owned()
        }),
        Contender::new("mutex", 320, |lanes: &mut Vec<Lane>, turn| {
            lanes[turn % 16].locked(&shared)
        }),
    ];
    let deep = || (0..16).map(|_| Lane::new(cuda, 64, 65_536)).collect();
    let wait = |lanes: &mut Vec<Lane>| lanes.iter_mut().for_each(Lane::wait);
    add("64x64x65536 GEMM over 16 streams", race(1, 21, deep, wait, &contenders));
}

/// The side and depth of a GEMM that cuBLAS splits, and sums in its workspace.
fn long_shape(cuda: &CudaContext) -> (i32, i32) {
    if crate::is_rehearsal(cuda) { (4, 1_024) } else { (64, 65_536) }
}

/// The default pool puts two of 16 streams on a handle, and four of 64.
pub fn run_repeats(cuda: &Arc<CudaContext>, report: &mut Report) {
    for threads in [16, 64] {
        count_differing(cuda, threads, report);
        Context::of(cuda).unwrap().close().unwrap();
    }
}

/// How many results of threads with a stream each differ in their bits from the same GEMM run alone.
fn count_differing(cuda: &Arc<CudaContext>, threads: usize, report: &mut Report) {
    const ROUNDS: usize = 16;
    let (side, depth) = long_shape(cuda);
    let mut lanes: Vec<_> = (0..threads).map(|_| Lane::new(cuda, side, depth)).collect();
    lanes[0].owned();
    let alone = lanes[0].result();
    let shared = Mutex::new(CudaBlas::new(cuda.default_stream()).unwrap());
    let mut differing = |step: &(dyn Fn(&mut Lane) + Sync)| {
        let together = Barrier::new(threads);
        let life = |lane: &mut Lane| {
            cuda.bind_to_thread().unwrap();
            let differs = |_: &usize| {
                together.wait();
                // Several in a row, so that every stream is busy when the last one starts.
                (0..8).for_each(|_| step(lane));
                // On the test driver, a stream is busy only until its thread waits for it.
                together.wait();
                lane.result() != alone
            };
            (0..ROUNDS).filter(differs).count()
        };
        thread::scope(|scope| {
            let running: Vec<_> = lanes.iter_mut().map(|lane| scope.spawn(|| life(lane))).collect();
            vec![running.into_iter().map(|thread| thread.join().unwrap()).sum::<usize>() as f64]
        })
    };
    let contenders = vec![
        ("Leasehold", differing(&Lane::leased)),
        ("mutex", differing(&|lane| lane.locked(&shared))),
        ("thread_local!", differing(&Lane::thread_local)),
    ];
    let work = format!("long GEMMs on {threads} threads, of {}", threads * ROUNDS);
    report.add(&work, "differ", contenders);
}

/// More busy streams than the pool keeps handles, beside a handle for each.
pub fn run_many_streams(cuda: &Arc<CudaContext>, report: &mut Report) {
    let (side, depth) = long_shape(cuda);
    for (streams, keep) in [(17, 16), (32, 16), (64, 16), (16, 8)] {
        let gpu = Context::of(cuda).unwrap();
        gpu.configure::<Cublas>(Policy::pooled().keep(keep)).unwrap();
        let gemms = 100 * streams as u32;
        let contenders = [
            Contender::new("Leasehold", gemms, |lanes: &mut Vec<Lane>, turn| {
                lanes[turn % streams].leased()
            }),
            Contender::new("a handle per stream", gemms, |lanes: &mut Vec<Lane>, turn| {
                lanes[turn % streams].owned()
            }),
        ];
        let deep = || (0..streams).map(|_| Lane::new(cuda, side, depth)).collect();
        let wait = |lanes: &mut Vec<Lane>| lanes.iter_mut().for_each(Lane::wait);
        let work = format!("64x64x65536 GEMM over {streams} streams, keep {keep}");
        report.add(&work, "ns", race(1, 11, deep, wait, &contenders));
        gpu.close().unwrap();
    }
}
