//! An async service that does its GPU work in `spawn_blocking`, and swaps its model as it runs.
//!
//! A lease is not `Send`, so no spawned task can hold one across an `await`.

mod common;

use common::{Outcome, matrix, product, square};
use leasehold::Policy;
use leasehold::cuda::{Context, Cublas};
use leasehold::cudarc::cublas::Gemm;
use leasehold::cudarc::driver::{CudaContext, CudaSlice, CudaStream};
use std::sync::Arc;
use tokio::sync::{RwLock, Semaphore};
use tokio::task::{JoinSet, spawn_blocking};

const N: usize = 32;
const REQUESTS: usize = 64;
const HANDLES: usize = 4;

/// Without it, tokio starts a thread for each request in flight, up to 512, and most of them only wait for
/// a handle.
static BLOCKING_TASKS: Semaphore = Semaphore::const_new(HANDLES);

struct Service {
    gpu: Context,
    stream: Arc<CudaStream>,
    /// Each request reads it, so a writer waits for those in flight.
    weights: RwLock<Option<CudaSlice<f32>>>,
}

/// Each method blocks, and so runs in `spawn_blocking`.
impl Service {
    fn load(&self, weights: &[f32]) -> Outcome {
        *self.weights.blocking_write() = Some(self.stream.clone_htod(weights)?);
        Ok(())
    }

    fn infer(&self, input: &[f32]) -> Outcome<Vec<f32>> {
        let weights = self.weights.blocking_read();
        let weights = weights.as_ref().ok_or("no model is loaded")?;
        let (input, mut output) = (self.stream.clone_htod(input)?, self.stream.alloc_zeros(N * N)?);
        // SAFETY: all three matrices are N by N.
        unsafe { leasehold::cublas(&self.stream)?.gemm(square(N), weights, &input, &mut output)? };
        Ok(self.stream.clone_dtoh(&output)?)
    }

    /// Not `close`, which would refuse every other user of the context too.
    fn unload(&self) -> usize {
        let mut weights = self.weights.blocking_write();
        *weights = None;
        self.gpu.trim()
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

        let handles = call(&service, Service::unload).await;
        println!(
            "model {version}: {REQUESTS} right answers; unloading destroyed {handles} handles"
        );
        let stats = service.gpu.stats();
        assert!((1..=HANDLES).contains(&handles) && stats.destroyed == stats.created);
        assert!(client(Arc::clone(&service), version, 0).await.is_err());
    }
    Ok(())
}

fn main() -> Outcome {
    let cuda = CudaContext::new(0)?;
    let gpu = Context::of(&cuda)?;
    gpu.configure::<Cublas>(Policy::pooled().cap(HANDLES))?;
    let service = Service { gpu, stream: cuda.new_stream()?, weights: RwLock::new(None) };
    tokio::runtime::Builder::new_current_thread().build()?.block_on(serve(Arc::new(service)))
}
