//! The cost of getting a handle for a stream, and of giving it back.

use crate::cpp::{Cpp, KEEP_SETTINGS};
use crate::race::{Contender, race};
use crate::report::Report;
use crate::torch::{StreamGuard, Torch};
use leasehold::cuda::{Config, Context, Cublas, Pool, request};
use leasehold::cudarc::cublas::CudaBlas;
use leasehold::cudarc::cublas::sys::cublasHandle_t;
use leasehold::cudarc::driver::{CudaContext, CudaStream};
use std::cell::RefCell;
use std::collections::HashMap;
use std::hint::black_box;
use std::sync::{Arc, Mutex};

/// What users write today: a map from streams to handles in each thread.
pub fn with_thread_local<R>(stream: &Arc<CudaStream>, routine: impl FnOnce(&CudaBlas) -> R) -> R {
    thread_local!(static HANDLES: RefCell<HashMap<usize, CudaBlas>> = RefCell::default());
    HANDLES.with_borrow_mut(|handles| {
        let entry = handles.entry(stream.cu_stream().addr());
        routine(entry.or_insert_with(|| CudaBlas::new(Arc::clone(stream)).unwrap()))
    })
}

/// One handle for all threads, moved to each caller's stream.
pub fn with_mutex<R>(
    shared: &Mutex<CudaBlas>,
    stream: &Arc<CudaStream>,
    routine: impl FnOnce(&CudaBlas) -> R,
) -> R {
    let mut blas = shared.lock().unwrap();
    // SAFETY: the handle has cuBLAS's own workspace, so it may move with work still queued.
    unsafe { blas.set_stream(Arc::clone(stream)) }.unwrap();
    routine(&blas)
}

/// One thread's streams. There is one, or eight.
struct Streams {
    /// Makes the first stream PyTorch's current one. It is dropped before that stream.
    _torch: Option<StreamGuard>,
    all: Vec<Arc<CudaStream>>,
}

/// A contender that runs `step` on each of its thread's streams in turn.
fn on_streams<'a>(
    name: &'static str,
    operations: u32,
    step: impl Fn(&Arc<CudaStream>) + Sync + 'a,
) -> Contender<'a, Streams> {
    Contender::new(name, operations, move |Streams { all, .. }: &mut Streams, turn| {
        step(&all[turn & (all.len() - 1)]);
    })
}

pub fn run(cuda: &Arc<CudaContext>, torch: Option<Torch>, cpp: Option<Cpp>, report: &mut Report) {
    let touch = |blas: &CudaBlas| _ = black_box(blas.handle());
    let touch_raw = |handle: &cublasHandle_t| _ = black_box(handle);
    let shared = Mutex::new(CudaBlas::new(cuda.default_stream()).unwrap());
    let one_stream = cuda.new_stream().unwrap();

    for (work, threads, streams_each) in [
        ("look-up, 1 thread", 1, 1),
        ("look-up, 16 threads, a stream each", 16, 1),
        ("look-up, 16 threads, one stream", 16, 0),
        ("look-up, 1 thread over 8 streams", 1, 8),
    ] {
        let pool = Pool::<Cublas>::new(Config::new()).unwrap();
        let mut contenders = vec![
            on_streams("Leasehold", 200_000, |stream| {
                drop(black_box(request::<Cublas>(stream).lease().unwrap()));
            }),
            on_streams("Pool", 200_000, |stream| {
                drop(black_box(pool.request(stream).lease().unwrap()));
            }),
            on_streams("cublas()", 20_000, |stream| {
                drop(black_box(leasehold::cublas(stream).unwrap()));
            }),
            on_streams("call_keeping_settings", 100_000, |stream| {
                request::<Cublas>(stream).call_keeping_settings(touch_raw).unwrap();
            }),
            on_streams("call", 50_000, |stream| {
                request::<Cublas>(stream).lease().unwrap().call(touch_raw).unwrap();
            }),
            on_streams("with_cudarc", 10_000, |stream| {
                request::<Cublas>(stream).with_cudarc(touch).unwrap();
            }),
            on_streams("thread_local!", 200_000, |stream| with_thread_local(stream, touch)),
            on_streams("mutex", 2_000, |stream| with_mutex(&shared, stream, touch)),
            on_streams("CudaBlas per call", 2, |stream| {
                touch(&CudaBlas::new(Arc::clone(stream)).unwrap());
            }),
        ];
        for (name, flags) in [("C++ keeping settings", KEEP_SETTINGS), ("C++", 0)] {
            contenders.extend(cpp.map(|cpp| {
                // SAFETY: the stream is alive.
                on_streams(name, 50_000, move |it| unsafe { (cpp.look_up)(it.cu_stream(), flags) })
            }));
        }
        // PyTorch takes no stream as an argument, and a change of its current one would be extra work.
        contenders.extend(torch.filter(|_| streams_each <= 1).map(|torch| {
            Contender::new("PyTorch", 5_000, move |_, _| _ = black_box(torch.handle()))
        }));
        let start = || {
            cuda.bind_to_thread().unwrap();
            let all = match streams_each {
                0 => vec![Arc::clone(&one_stream)],
                count => (0..count).map(|_| cuda.new_stream().unwrap()).collect(),
            };
            Streams { _torch: torch.map(|torch| torch.use_stream(&all[0])), all }
        };
        report.add(work, "ns", race(threads, 31, start, |_| (), &contenders));
        Context::of(cuda).unwrap().trim();
        cpp.inspect(|cpp| println!("  The pool of C++ had {} handles.", (cpp.trim)()));
    }
}
