//! An async service that does its GPU work in `spawn_blocking`, and swaps its model as it runs.
//!
//! A lease is not `Send`, so no spawned task can hold one across an `await`.

mod common;

use common::{Outcome, matrix, product, square};
use leasehold::cuda::{Config, Context, Cublas, Pool};
use leasehold::cudarc::cublas::Gemm;
use leasehold::cudarc::driver::{CudaContext, CudaSlice, CudaStream};
use leasehold::{Policy, Stats};
use std::sync::Arc;
use tokio::sync::{RwLock, Semaphore};
use tokio::task::{JoinSet, spawn_blocking};

const N: usize = 32;
const REQUESTS: usize = 64;
const HANDLES: usize = 4;

/// Without it, tokio starts a thread for each request in flight, up to 512, and most of them only wait for
/// a handle.
static BLOCKING_TASKS: Semaphore = Semaphore::const_new(HANDLES);

/// Dropping it gives back the memory of its weights and of its handles.
struct Model {
    weights: CudaSlice<f32>,
    blas: Pool<Cublas>,
}

struct Service {
    stream: Arc<CudaStream>,
    /// Each request reads it, so a writer waits for those in flight.
    model: RwLock<Option<Model>>,
}

/// Each method blocks, and so runs in `spawn_blocking`.
impl Service {
    fn load(&self, weights: &[f32]) -> Outcome {
        let blas = Pool::new(Config::new().policy(Policy::pooled().cap(HANDLES)))?;
        // One handle is made before the weights can fill the device.
        blas.request(&self.stream).warm_up(1)?;
        let weights = self.stream.clone_htod(weights)?;
        *self.model.blocking_write() = Some(Model { weights, blas });
        Ok(())
    }

    fn infer(&self, input: &[f32]) -> Outcome<Vec<f32>> {
        let model = self.model.blocking_read();
        let Model { weights, blas } = model.as_ref().ok_or("no model is loaded")?;
        let (input, mut output) = (self.stream.clone_htod(input)?, self.stream.alloc_zeros(N * N)?);
        // SAFETY: all three matrices are N by N.
        unsafe {
            blas.request(&self.stream).lease()?.gemm(square(N), weights, &input, &mut output)?
        };
        Ok(self.stream.clone_dtoh(&output)?)
    }

    /// Gives the last stats of the model's pool.
    fn unload(&self) -> Option<Stats> {
        self.model.blocking_write().take().map(|model| model.blas.stats())
    }
}

async fn call<T: Send + 'static>(
    service: &Arc<Service>,
    method: impl FnOnce(&Service) -> T + Send + 'static,
) -> T {
    let service = Arc::clone(service);
    let permit = BLOCKING_TASKS.acquire().await.expect("nobody closes the semaphore");
    let task = spawn_blocking(move || {
        // A blocking task goes on when its caller is cancelled, so it keeps the permit itself.
        let _permit = permit;
        method(&service)
    });
    task.await.expect("the service panicked")
}

async fn client(service: Arc<Service>, version: usize, request: usize) -> Outcome {
    let output = call(&service, move |service| service.infer(&matrix(N, request))).await?;
    assert_eq!(output, product(N, &matrix(N, version), &matrix(N, request)));
    Ok(())
}

async fn serve(service: Arc<Service>) -> Outcome {
    for version in 1..=3 {
        call(&service, move |service| service.load(&matrix(N, version))).await?;
        let clients = (0..REQUESTS).map(|request| client(Arc::clone(&service), version, request));
        JoinSet::from_iter(clients).join_all().await.into_iter().collect::<Outcome>()?;

        let stats = call(&service, Service::unload).await.ok_or("no model was loaded")?;
        let (mib, waited) = (stats.device_bytes >> 20, stats.wait_time);
        println!(
            "model {version}: {REQUESTS} right answers, {mib} MiB of handles, {waited:.1?} of waiting"
        );
        let all = Context::of(service.stream.context())?.stats();
        assert!((1..=HANDLES).contains(&stats.peak) && all.destroyed == all.created);
        assert!(client(Arc::clone(&service), version, 0).await.is_err());
    }
    Ok(())
}

fn main() -> Outcome {
    let service = Service { stream: CudaContext::new(0)?.new_stream()?, model: RwLock::new(None) };
    tokio::runtime::Builder::new_current_thread().build()?.block_on(serve(Arc::new(service)))
}
