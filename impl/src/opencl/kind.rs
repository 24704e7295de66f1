//! The kinds of OpenCL object.

use cl3::types::{cl_int, cl_uint};
use cl3::{command_queue, context, device, event, kernel, memory, program, sampler};
use std::ffi::c_void;

type Release = unsafe fn(*mut c_void) -> Result<(), cl_int>;
type Query = fn(*mut c_void, cl_uint) -> Result<Vec<u8>, cl_int>;

/// The release and query functions for one kind of object, each with its OpenCL name for errors.
pub(super) struct ObjectKind {
    pub(super) name: &'static str,
    pub(super) release: (Release, &'static str),
    pub(super) query: (Query, &'static str),
}

pub(super) const DEVICE: ObjectKind = ObjectKind {
    name: "OpenCL device",
    release: (device::release_device, "clReleaseDevice"),
    query: (device::get_device_data, "clGetDeviceInfo"),
};

pub(super) const CONTEXT: ObjectKind = ObjectKind {
    name: "OpenCL context",
    release: (context::release_context, "clReleaseContext"),
    query: (context::get_context_data, "clGetContextInfo"),
};

pub(super) const QUEUE: ObjectKind = ObjectKind {
    name: "OpenCL queue",
    release: (command_queue::release_command_queue, "clReleaseCommandQueue"),
    query: (command_queue::get_command_queue_data, "clGetCommandQueueInfo"),
};

pub(super) const BUFFER: ObjectKind = ObjectKind {
    name: "OpenCL buffer",
    release: (memory::release_mem_object, "clReleaseMemObject"),
    query: (memory::get_mem_object_data, "clGetMemObjectInfo"),
};

pub(super) const SAMPLER: ObjectKind = ObjectKind {
    name: "OpenCL sampler",
    release: (sampler::release_sampler, "clReleaseSampler"),
    query: (sampler::get_sampler_data, "clGetSamplerInfo"),
};

pub(super) const PROGRAM: ObjectKind = ObjectKind {
    name: "OpenCL program",
    release: (program::release_program, "clReleaseProgram"),
    query: (program::get_program_data, "clGetProgramInfo"),
};

pub(super) const KERNEL: ObjectKind = ObjectKind {
    name: "OpenCL kernel",
    release: (kernel::release_kernel, "clReleaseKernel"),
    query: (kernel::get_kernel_data, "clGetKernelInfo"),
};

pub(super) const EVENT: ObjectKind = ObjectKind {
    name: "OpenCL event",
    release: (event::release_event, "clReleaseEvent"),
    query: (event::get_event_data, "clGetEventInfo"),
};
