//! Creates and destroys the kernels in a program's pools.

use super::gate::call;
use super::kind;
use super::native::{NativeObject, Pointer};
use crate::Result;
use cl3::kernel::{self, CL_KERNEL_NUM_ARGS};
use cl3::types::cl_uint;
use leasehold_model::{Backend, Native};
use std::ffi::CString;

/// The backend whose handles are a program's kernels, with a pool for each name.
pub(super) enum KernelBackend {}

/// Owns one reference to a kernel. It cannot be cloned and never lends out `raw`, so `destroy`,
/// which consumes it, is the only release and the last use.
pub(super) struct PooledKernel {
    raw: NativeObject,
    parameters: cl_uint,
}

impl PooledKernel {
    /// Takes ownership of a kernel, and releases it if its parameters cannot be counted.
    ///
    /// # Safety
    /// `pointer` is null, or a kernel to which the caller gives up its reference.
    unsafe fn adopt(pointer: Pointer) -> Result<Self> {
        // SAFETY: the caller's reference keeps the kernel alive. It is released once, as its last
        // use: either on the failure below, or by `destroy`.
        let raw = unsafe { NativeObject::new(&kind::KERNEL, pointer) }?;
        let parameters =
            raw.query_value(CL_KERNEL_NUM_ARGS).inspect_err(|_| drop(raw.release()))?;
        Ok(Self { raw, parameters })
    }

    pub(super) fn pointer(&self) -> Pointer {
        self.raw.pointer()
    }

    /// The number of parameters, as the driver reported it.
    pub(super) fn parameters(&self) -> cl_uint {
        self.parameters
    }
}

impl Backend for KernelBackend {
    const NAME: &'static str = kind::KERNEL.name;
    type Native = NativeObject;
    type Key = CString;
    type Handle = PooledKernel;
    type Stream = ();

    fn create(program: &NativeObject, name: &CString) -> Result<PooledKernel> {
        let program = program.pointer_of_kind(&kind::PROGRAM);
        let raw = call("clCreateKernel", || kernel::create_kernel(program, name))?;
        // SAFETY: the kernel was just created, so its reference is ours to give up.
        unsafe { PooledKernel::adopt(raw) }
    }

    fn destroy(_: &NativeObject, kernel: PooledKernel) -> Result<()> {
        kernel.raw.release()
    }
}
