//! What a program does to the driver behind Leasehold's back.

use crate::harness::on_gpu;
use leasehold::cudarc::driver::sys::{self, CUcontext, CUdevice, CUresult};
use leasehold::cudarc::driver::{CudaContext, result};
use std::ptr::null_mut;
use std::sync::Arc;

pub const MIB: usize = 1 << 20;

/// The calling thread's context, or null.
pub fn current() -> CUcontext {
    result::ctx::get_current().unwrap().unwrap_or(null_mut())
}

/// A context that is not primary. It is left current, in place of the caller's.
pub fn new_raw_context(device: CUdevice) -> CUcontext {
    // Every driver has this function, but each version of cudarc's bindings a different one.
    type Create = unsafe extern "C" fn(*mut CUcontext, u32, CUdevice) -> CUresult;
    result::init().unwrap();
    let mut raw = null_mut();
    // SAFETY: the signature is CUDA's, `raw` is writable, and then names a live context.
    unsafe {
        let create = sys::culib().get::<Create>("cuCtxCreate_v2").unwrap();
        create(&raw mut raw, 0, device).result().unwrap();
        sys::cuCtxPopCurrent_v2(&raw mut raw).result().unwrap();
        result::ctx::set_current(raw).unwrap();
    }
    raw
}

/// The same for cudarc, which destroys it in its last drop.
pub fn new_context(device: CUdevice) -> Arc<CudaContext> {
    // SAFETY: the context is new, and of this device.
    unsafe { CudaContext::from_raw_context(device as usize, device, new_raw_context(device)) }
        .unwrap()
}

pub fn primary_is_active(device: CUdevice) -> bool {
    let (mut flags, mut active) = (0, 0);
    // SAFETY: both pointers are writable.
    unsafe { sys::cuDevicePrimaryCtxGetState(device, &raw mut flags, &raw mut active) }
        .result()
        .unwrap();
    active != 0
}

/// Resets a primary context.
///
/// # Safety
/// None of its memory, events or created streams is used or dropped afterwards.
pub unsafe fn reset(cuda: &CudaContext) {
    cuda.synchronize().unwrap();
    // SAFETY: passed on from the caller.
    unsafe { sys::cuDevicePrimaryCtxReset_v2(cuda.cu_device()) }.result().unwrap();
}

/// The free memory of the whole device, once the work of `cuda` has ended.
pub fn free_memory(cuda: &CudaContext) -> usize {
    cuda.synchronize().unwrap();
    cuda.mem_get_info().unwrap().0
}

/// A real driver may keep one 2 MiB page for itself; a lost handle would be 64 MiB.
#[track_caller]
pub fn assert_no_memory_lost(before: usize, after: usize) {
    let slack = if on_gpu() { 2 * MIB } else { 0 };
    assert!(after + slack >= before, "free memory fell from {before} to {after} bytes");
}

/// Device memory that stands for the rest of a program, until it is dropped.
pub struct Ballast(Vec<sys::CUdeviceptr>);

impl Ballast {
    /// Takes all but `free` bytes, to within one 2 MiB page.
    pub fn leaving(cuda: &CudaContext, free: usize) -> Self {
        let mut blocks = Vec::new();
        for size in (21..40).rev().map(|bits| 1 << bits) {
            while free_memory(cuda) >= free + size {
                // SAFETY: the memory is never touched.
                let Ok(address) = (unsafe { result::malloc_sync(size) }) else { break };
                blocks.push(address);
            }
        }
        Self(blocks)
    }
}

impl Drop for Ballast {
    fn drop(&mut self) {
        for &address in &self.0 {
            // SAFETY: `leaving` allocated it, and nothing uses it.
            unsafe { result::free_sync(address) }.unwrap();
        }
    }
}
