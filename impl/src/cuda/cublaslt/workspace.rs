//! Scratch memory for a matmul, allocated and freed in stream order.
//!
//! Keeping one buffer with each handle would fail in two ways. Two streams would share it when the
//! handle moves between them, and a captured graph would still use its address after a `trim` had
//! freed it. So each workspace is a new allocation, and only the CUDA memory pool is kept.

use super::Cublaslt;
use crate::cuda::dylib::{Dylib, dylib};
use crate::cuda::lease::CoreLease;
use crate::cuda::library::MIB;
use crate::cuda::status::Status;
use crate::cuda::{Context, Lease, Library, Prepare, request};
use crate::{Error, Result};
use cudarc::driver::CudaStream;
use cudarc::driver::sys::{self, CUdevice, CUdeviceptr, CUmemoryPool, CUstream};
use std::any::TypeId;
use std::borrow::Borrow;
use std::ffi::c_void;
use std::fmt;
use std::ptr::{self, null_mut};
use std::sync::Arc;

/// The major compute capability from which NVIDIA recommends the larger workspace.
const HOPPER: i32 = 9;

static DYLIB: Dylib = dylib!(
    <sys::CUresult as Status>::LIBRARY,
    ["cuda", "nvcuda"],
    [
        cuMemAllocAsync,
        cuMemAllocFromPoolAsync,
        cuMemFreeAsync,
        cuMemPoolCreate,
        cuMemPoolDestroy,
        cuMemPoolSetAttribute
    ]
);

/// Device memory for the matmuls of a cuBLASLt lease, from [`Lease::workspace`].
///
/// It is valid for work that is queued on the lease's stream before the workspace is dropped.
/// Dropping it frees it in stream order, so that work need not have finished.
#[must_use = "dropping a workspace frees it"]
pub struct Workspace<'a> {
    lease: &'a CoreLease<Cublaslt>,
    stream: &'a CudaStream,
    address: CUdeviceptr,
    size: usize,
}

impl<S: Borrow<Arc<CudaStream>>> Lease<Cublaslt, S> {
    /// Allocates a workspace in stream order: 32 MiB on Hopper and later, else 4 MiB.
    ///
    /// It comes from a CUDA memory pool, which keeps the memory for later workspaces until a `trim`
    /// or `close`. Each such pool counts as one handle in
    /// [`Context::stats`](crate::cuda::Context::stats) and
    /// [`Context::trim`](crate::cuda::Context::trim).
    ///
    /// To capture a matmul, take and drop the workspace inside the capture. The graph then owns
    /// that memory, and replays after any `trim`.
    ///
    /// # Errors
    /// Those of [`call`](Self::call), and the driver's if memory is full or the device has no
    /// memory pools.
    pub fn workspace(&self) -> Result<Workspace<'_>> {
        let stream = self.stream.borrow();
        // SAFETY: this is inside a call.
        let (address, size) = self.call_keeping_settings(|_| unsafe { allocate(stream) })??;
        Ok(Workspace { lease: &self.lease, stream, address, size })
    }
}

/// Returns the address and size of a new workspace.
///
/// # Safety
/// It runs inside a call of a lease on `owner`, so that the context is alive and current.
unsafe fn allocate(owner: &Arc<CudaStream>) -> Result<(CUdeviceptr, usize)> {
    DYLIB.load()?;
    let (stream, mut address) = (owner.cu_stream(), 0);
    let size = match request::<MemoryPool>(owner).lease() {
        Ok(pool) => pool.call_keeping_settings(|&MemoryPool { raw, size }| {
            // SAFETY: the leases keep the pool and the stream alive. The driver lets an allocation
            // outlive its pool.
            unsafe { sys::cuMemAllocFromPoolAsync(&raw mut address, size, raw, stream) }
                .check("cuMemAllocFromPoolAsync")
                .map(|()| size)
        })??,
        // A closing context refuses to lease the memory pool. The close is waiting for
        // the caller's lease, whose holder must still be able to work, so use the device's own pool.
        Err(Error::Closed | Error::ShutDown) => {
            let size = recommended_size(owner.context().cu_device())?;
            // SAFETY: the lease keeps the stream alive.
            unsafe { sys::cuMemAllocAsync(&raw mut address, size, stream) }
                .check("cuMemAllocAsync")?;
            size
        }
        Err(error) => return Err(error),
    };
    Ok((address, size))
}

/// Destroys the idle memory pools, if `L` is cuBLASLt, and returns their number.
pub(in crate::cuda) fn trim_workspaces_of<L: Library>(context: &Context) -> usize {
    if TypeId::of::<L>() == TypeId::of::<Cublaslt>() { context.trim_of::<MemoryPool>() } else { 0 }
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
        let stream = self.stream.cu_stream();
        // SAFETY: the allocation is ours, and the lease keeps its stream alive. If the driver may
        // no longer be called, as after a reset, or this call fails, the memory is left to the
        // driver.
        drop(self.lease.call(|_| unsafe { sys::cuMemFreeAsync(self.address, stream) }));
    }
}

/// A CUDA memory pool that never shrinks by itself. It is leased like a library handle, for one
/// allocation at a time, so that `trim` and `close` destroy it along with the other handles.
struct MemoryPool {
    raw: CUmemoryPool,
    /// The size of a workspace on its device.
    size: usize,
}

// SAFETY: the driver accepts a pool from any thread, and a pool needs no stream.
unsafe impl Library for MemoryPool {
    const NAME: &'static str = "cuBLASLt workspace pool";
    const DEVICE_MEMORY: usize = 32 * MIB;
    type Key = ();
    type Handle = Self;

    unsafe fn create((): &()) -> Result<Self> {
        let (mut device, mut raw, mut threshold) = (0, null_mut(), u64::MAX);
        // SAFETY: a context is current, each pointer is writable, and the threshold is a `u64`.
        unsafe {
            sys::cuCtxGetDevice(&raw mut device).check("cuCtxGetDevice")?;
            let size = recommended_size(device)?;
            let properties = MemoryPoolProperties::of(device);
            sys::cuMemPoolCreate(&raw mut raw, (&raw const properties).cast())
                .check("cuMemPoolCreate")?;
            let attribute = sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
            sys::cuMemPoolSetAttribute(raw, attribute, (&raw mut threshold).cast())
                .check("cuMemPoolSetAttribute")
                .inspect_err(|_| _ = sys::cuMemPoolDestroy(raw))?;
            Ok(Self { raw, size })
        }
    }

    unsafe fn prepare(_: &mut Self, _: CUstream, _: Prepare) -> Result<()> {
        Ok(())
    }

    unsafe fn destroy(pool: Self) -> Result<()> {
        // SAFETY: the pool is ours. The driver keeps it until its last allocation is freed.
        unsafe { sys::cuMemPoolDestroy(pool.raw) }.check("cuMemPoolDestroy")
    }

    /// A memory pool belongs to the device, and keeps its memory when the context is reset.
    unsafe fn salvage(pool: Self) {
        // SAFETY: the pool is ours, and destroying it needs no context.
        drop(unsafe { Self::destroy(pool) });
    }
}

fn recommended_size(device: CUdevice) -> Result<usize> {
    let attribute = sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR;
    let mut major = 0;
    // SAFETY: `major` is writable.
    unsafe { sys::cuDeviceGetAttribute(&raw mut major, attribute, device) }
        .check("cuDeviceGetAttribute")?;
    Ok(if major >= HOPPER { 32 * MIB } else { 4 * MIB })
}

/// `CUmemPoolProps`, whose layout is fixed but whose fields cudarc names differently by version.
#[repr(C)]
struct MemoryPoolProperties {
    allocation: sys::CUmemAllocationType,
    shareable_as: u32,
    location: sys::CUmemLocationType,
    device: CUdevice,
    rest: [u64; 9],
}

const _: () = assert!(size_of::<MemoryPoolProperties>() == size_of::<sys::CUmemPoolProps>());

impl MemoryPoolProperties {
    fn of(device: CUdevice) -> Self {
        Self {
            allocation: sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED,
            shareable_as: 0,
            location: sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE,
            device,
            rest: [0; 9],
        }
    }
}
