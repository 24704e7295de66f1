//! Typed OpenCL objects, and kernels that threads lease.
//!
//! ```no_run
//! use leasehold::opencl::{Buffer, Context, Device, Program, Queue};
//!
//! let device = Device::all()?.remove(0);
//! let context = Context::new(&[&device])?;
//! let queue = Queue::new(&context, &device)?;
//! let source = "kernel void scale(global int *x, int by) { x[get_global_id(0)] *= by; }";
//! let program = Program::build(&context, source, "")?;
//! let buffer = Buffer::new(&context, &[1, 2, 3])?;
//!
//! let mut kernel = program.kernel("scale")?;
//! // SAFETY: the arguments match the parameters, and each work-item has its own element.
//! unsafe {
//!     kernel.set_arg(0, &buffer)?;
//!     kernel.set_arg(1, 10)?;
//!     kernel.launch(&queue, [buffer.len()], None)?;
//! }
//! let mut result = [0; 3];
//! queue.read(&buffer, 0, &mut result)?;
//! assert_eq!(result, [10, 20, 30]);
//! # Ok::<(), leasehold::Error>(())
//! ```
//!
//! # Ownership
//!
//! Every type but [`Kernel`] is `Clone + Send + Sync`. Cloning does not change the driver's
//! reference count. Each object keeps alive, or *holds*, the parent that it was made from, so
//! values may be dropped in any order. Dropping the last clone releases an owned object, and then
//! drops its parent. `as_native` retains nothing: its handle is valid while the wrapper lives.
//!
//! # Importing
//!
//! `from_native` *imports* an object that other code created. It retains nothing, and when it fails
//! it takes no ownership. Its caller promises that:
//!
//! - the handle is null, or a live object of the right kind;
//! - with [`Owned`](crate::Ownership::Owned), one reference is the caller's to give away;
//! - with [`Borrowed`](crate::Ownership::Borrowed), the object outlives the wrapper, its clones,
//!   its children and any [`Kernel`] that has it as an argument.
//!
//! # Errors
//!
//! Any function that calls the driver can give [`Vendor`](crate::Error::Vendor),
//! [`MissingLibrary`](crate::Error::MissingLibrary) or
//! [`MissingSymbol`](crate::Error::MissingSymbol). It gives [`ShutDown`](crate::Error::ShutDown) once the
//! process is exiting, and [`Forked`](crate::Error::Forked) in a forked child; a drop then releases
//! nothing. These are "the driver's errors" below.
//!
//! # Kinds do not mix
//!
//! ```
//! # use leasehold::opencl::*;
//! fn queue(context: &Context, device: &Device) { Queue::new(context, device); }
//! ```
//! ```compile_fail,E0308
//! # use leasehold::opencl::*;
//! fn queue(context: &Context, device: &Device) { Queue::new(device, context); }
//! ```

mod argument;
mod buffer;
mod context;
mod device;
mod drain;
mod event;
pub(crate) mod gate;
mod kernel;
mod kernel_backend;
mod kind;
mod native;
mod program;
mod queue;
mod sampler;
mod status;
mod transfer;

pub use argument::{Argument, Local};
pub use buffer::Buffer;
#[doc(no_inline)]
pub use bytemuck::Pod;
pub use context::Context;
pub use device::Device;
pub use event::Event;
pub use kernel::Kernel;
pub use program::Program;
pub use queue::Queue;
pub use sampler::Sampler;
