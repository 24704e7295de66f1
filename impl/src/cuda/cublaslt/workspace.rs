//! Scratch memory for a matmul, allocated and freed in stream order.
//!
//! Keeping one buffer with each handle would fail in two ways. Two streams would share it when the
//! handle moves between them, and a captured graph would still use its address after a `trim` had
//! freed it. So each workspace is a new allocation, and only the CUDA memory pool is kept.

use super::Cublaslt;
use crate::cuda::lease::InnerLease;
use crate::cuda::{Lease, Library, Prepare, request};
use crate::raw::backend::MIB;
use crate::raw::driver::{Device, Object};
use crate::{Error, Result, call_driver};
use cudarc::driver::CudaStream;
use cudarc::driver::sys::{CUdeviceptr, CUstream};
use std::borrow::Borrow;
use std::ffi::c_void;
use std::fmt;
use std::ptr::{self, null_mut};
use std::sync::Arc;

/// The major compute capability from which NVIDIA recommends the larger workspace.
const HOPPER: i32 = 9;

/// The most that one memory pool may hold. With no limit, each reserves twice the device's memory as
/// address space.
const POOL_LIMIT: usize = 1024 * MIB;

/// Device memory for the matmuls of a cuBLASLt lease, from [`Lease::workspace`].
///
/// It is valid for work that is queued on the lease's stream before the workspace is dropped.
/// Dropping it frees it in stream order, so that work need not have finished.
#[must_use = "dropping a workspace frees it"]
pub struct Workspace<'a> {
    lease: &'a InnerLease<Cublaslt>,
    stream: &'a CudaStream,
    address: CUdeviceptr,
    size: usize,
}

impl<S: Borrow<Arc<CudaStream>>> Lease<Cublaslt, S> {
    /// Allocates a workspace in stream order: 32 MiB on Hopper and later, else 4 MiB.
    ///
    /// It comes from a CUDA memory pool, which keeps the memory for later workspaces until a trim, a
    /// close or the drop of the lease's [`Pool`](crate::cuda::Pool). Each memory pool counts as one handle
    /// in the stats and trims of that `Pool` and of the [`Context`](crate::cuda::Context).
    ///
    /// To capture a matmul, take and drop the workspace inside the capture. The graph then owns
    /// that memory, and replays after any `trim`.
    ///
    /// # Errors
    /// Those of [`call`](Self::call), and the driver's if memory is full or the device has no
    /// memory pools.
    pub fn workspace(&self) -> Result<Workspace<'_>> {
        let (stream, pool) = (self.stream.borrow(), self.lease.0.pool());
        // SAFETY: this is inside a call.
        let (address, size) =
            self.call_keeping_settings(|_| unsafe { allocate(stream, pool) })??;
        Ok(Workspace { lease: &self.lease, stream, address, size })
    }
}

/// Returns the address and size of a new workspace, from the `Pool` with this number.
///
/// # Safety
/// It runs inside a call of a lease on `owner`, so that the context is alive and current.
unsafe fn allocate(owner: &Arc<CudaStream>, pool: u64) -> Result<(CUdeviceptr, usize)> {
    let (stream, mut address) = (owner.cu_stream().cast(), 0);
    let pooled = match request::<MemoryPool>(owner).in_pool(pool).lease() {
        Ok(pool) => pool.call_keeping_settings(|&MemoryPool { raw, size }| {
            // SAFETY: the leases keep the pool and the stream alive. The driver lets an allocation
            // outlive its pool.
            unsafe { call_driver!(cuMemAllocFromPoolAsync(&raw mut address, size, raw, stream)) }
                .map(|()| size)
        })?,
        Err(refused @ (Error::Closed | Error::ShutDown)) => Err(refused),
        Err(error) => return Err(error),
    };
    // The device's own pool serves if ours is at its limit, or if the context is closing or the `Pool` has
    // been dropped. The holder of a lease must still be able to work then.
    let size = pooled.or_else(|_| {
        let size = recommended_size(owner.context().cu_device())?;
        // SAFETY: the lease keeps the stream alive.
        unsafe { call_driver!(cuMemAllocAsync(&raw mut address, size, stream)) }.map(|()| size)
    })?;
    Ok((address, size))
}

impl fmt::Debug for Workspace<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Workspace").field("size", &self.size).finish_non_exhaustive()
    }
}

impl Workspace<'_> {
    /// The device address, aligned to 256 bytes.
    #[must_use]
    pub fn as_ptr(&self) -> *mut c_void {
        ptr::with_exposed_provenance_mut(self.address as usize)
    }

    /// The size in bytes.
    #[must_use]
    pub fn size(&self) -> usize {
        self.size
    }
}

impl Drop for Workspace<'_> {
    fn drop(&mut self) {
        let stream = self.stream.cu_stream().cast();
        // SAFETY: the allocation is ours, and the lease keeps its stream alive. If the driver may
        // no longer be called, as after a reset, or this call fails, the memory is left to the
        // driver.
        drop(self.lease.call(|_| unsafe { call_driver!(cuMemFreeAsync(self.address, stream)) }));
    }
}

/// A CUDA memory pool that never shrinks by itself. It is leased like a library handle, for one
/// allocation at a time, so that `trim` and `close` destroy it along with the other handles.
pub(in crate::cuda) struct MemoryPool {
    raw: Object,
    /// The size of a workspace on its device.
    size: usize,
}

// SAFETY: the driver accepts a pool from any thread, and a pool needs no stream.
unsafe impl Library for MemoryPool {
    const NAME: &'static str = "cuBLASLt workspace pool";
    const DEVICE_MEMORY: usize = 32 * MIB;
    type Key = ();
    type Handle = Self;

    fn code() -> Option<*const ()> {
        Some(std::ptr::null())
    }

    unsafe fn create((): &()) -> Result<Self> {
        const RELEASE_THRESHOLD: i32 = 4;
        let (mut device, mut version, mut raw, mut threshold) = (0, 0, null_mut(), u64::MAX);
        // SAFETY: a context is current, each pointer is writable, and the threshold is a `u64`.
        unsafe {
            call_driver!(cuCtxGetDevice(&raw mut device))?;
            call_driver!(cuDriverGetVersion(&raw mut version))?;
            let size = recommended_size(device)?;
            let properties = MemoryPoolProperties::of(device, version);
            call_driver!(cuMemPoolCreate(&raw mut raw, (&raw const properties).cast()))?;
            call_driver!(cuMemPoolSetAttribute(
                raw,
                RELEASE_THRESHOLD,
                (&raw mut threshold).cast()
            ))
            .inspect_err(|_| drop(call_driver!(cuMemPoolDestroy(raw))))?;
            Ok(Self { raw, size })
        }
    }

    unsafe fn prepare(_: &mut Self, _: CUstream, _: Prepare) -> Result<()> {
        Ok(())
    }

    unsafe fn destroy(pool: Self) -> Result<()> {
        // SAFETY: the pool is ours. The driver keeps it until its last allocation is freed.
        unsafe { call_driver!(cuMemPoolDestroy(pool.raw)) }
    }

    /// A memory pool belongs to the device, and keeps its memory when the context is reset.
    unsafe fn salvage(pool: Self) {
        // SAFETY: the pool is ours, and destroying it needs no context.
        drop(unsafe { Self::destroy(pool) });
    }
}

fn recommended_size(device: Device) -> Result<usize> {
    const COMPUTE_CAPABILITY_MAJOR: i32 = 75;
    let mut major = 0;
    // SAFETY: `major` is writable.
    unsafe {
        call_driver!(cuDeviceGetAttribute(&raw mut major, COMPUTE_CAPABILITY_MAJOR, device))
    }?;
    Ok(if major >= HOPPER { 32 * MIB } else { 4 * MIB })
}

/// `CUmemPoolProps`, whose layout is fixed but whose fields cudarc names differently by version.
#[derive(Default)]
#[repr(C)]
struct MemoryPoolProperties {
    allocation: u32,
    shareable_as: u32,
    location: u32,
    device: Device,
    security: usize,
    max_size: usize,
    rest: [u64; 7],
}

const _: () =
    assert!(size_of::<MemoryPoolProperties>() == size_of::<cudarc::driver::sys::CUmemPoolProps>());

impl MemoryPoolProperties {
    fn of(device: Device, driver_version: i32) -> Self {
        const PINNED: u32 = 1;
        const ON_A_DEVICE: u32 = 1;
        // Before CUDA 12.2 this field is reserved, and must be zero.
        let max_size = if driver_version >= 12_020 { POOL_LIMIT } else { 0 };
        Self { allocation: PINNED, location: ON_A_DEVICE, device, max_size, ..Self::default() }
    }
}
