//! One thread's exclusive use of a kernel object.

use super::argument::ArgumentData;
use super::context::ContextChild;
use super::gate::{await_at_exit, call, check_open};
use super::kernel_backend::KernelBackend;
use super::native::NativeObject;
use super::status::{c_string, require};
use super::{Argument, Context, Event, Program, Queue, kind};
use crate::{Error, Ownership, Result};
use cl3::command_queue::enqueue_nd_range_kernel;
use cl3::device::{CL_DEVICE_LOCAL_MEM_SIZE, get_device_data};
use cl3::kernel::{
    self, CL_KERNEL_CONTEXT, CL_KERNEL_LOCAL_MEM_SIZE, CL_KERNEL_NUM_ARGS, CL_KERNEL_PROGRAM,
};
use cl3::types::{cl_kernel, cl_uint};
use leasehold_model::{Object, ObjectLease};
use std::ptr;

#[derive(Debug)]
enum KernelSource {
    Leased(ObjectLease<KernelBackend, Context>),
    Imported(Object<NativeObject, Program>),
}

#[derive(Clone, Debug)]
enum ArgumentState {
    Unset,
    /// The driver copies a value argument, but stores only the address of a buffer or sampler until
    /// a launch. `_held` keeps that object alive.
    Set {
        _held: Option<ContextChild>,
    },
    /// Local memory of this many bytes.
    Local(usize),
}

/// A kernel whose arguments no other thread can change (guarantee Exclusive), from
/// [`Program::kernel`].
///
/// It holds its program, and the buffers and samplers that are its arguments. Dropping it gives the
/// kernel back to the pool, which is fine while launches are still running. Like any lease, it is
/// neither `Send` nor `Sync`:
///
/// ```
/// # use leasehold::opencl::*;
/// fn hand_over(it: Program) { std::thread::spawn(move || drop(it)); }
/// ```
/// ```compile_fail,E0277
/// # use leasehold::opencl::*;
/// fn hand_over(it: Kernel) { std::thread::spawn(move || drop(it)); }
/// ```
#[derive(Debug)]
#[must_use = "dropping a lease gives the kernel back"]
pub struct Kernel {
    source: KernelSource,
    /// Which arguments this lease has set. OpenCL cannot unset those of an earlier lease, so
    /// `launch` checks this list, which starts afresh in each lease (guarantee Clean).
    arguments: Vec<ArgumentState>,
}

impl Program {
    /// Leases the kernel called `name`, with no argument set. It never waits: if every kernel
    /// object of that name is in use, it creates another.
    ///
    /// # Errors
    /// [`Error::InvalidInput`] for a NUL in `name`. The driver's errors, as for an unknown name.
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        check_open()?;
        let name = c_string(name, "the kernel's name contains a NUL")?;
        let lease = self.object().lease::<KernelBackend>(&name, &()).map_err(Error::from_core)?;
        let parameters = lease.handle().parameters();
        // SAFETY: the count was read from this kernel when it was created, and no other lease has
        // the kernel (guarantee Exclusive).
        Ok(unsafe { Kernel::new(KernelSource::Leased(lease), parameters) })
    }
}

impl Kernel {
    /// # Safety
    /// `source` is a kernel that is used only through the result, and `parameters` is the number of
    /// its parameters. With a smaller number, `launch` could use a dangling argument that was set
    /// earlier.
    unsafe fn new(source: KernelSource, parameters: cl_uint) -> Self {
        Self { source, arguments: vec![ArgumentState::Unset; parameters as usize] }
    }

    /// Wraps a kernel of `program`. It joins no pool, and counts as having no argument set.
    ///
    /// # Errors
    /// [`Error::NullHandle`], [`Error::WrongContext`], [`Error::InvalidInput`] for a kernel of
    /// another program, or the driver's errors.
    ///
    /// # Safety
    /// See [importing](super#importing). Also, while this value lives, the kernel is used only
    /// through it.
    pub unsafe fn from_native(
        program: &Program,
        raw: cl_kernel,
        ownership: Ownership,
    ) -> Result<Self> {
        // SAFETY: the caller promises a live kernel, and gives up a reference if it is owned.
        let raw = unsafe {
            program.object().parents().check_import(&kind::KERNEL, CL_KERNEL_CONTEXT, raw)
        }?;
        let is_own = raw.query_object(CL_KERNEL_PROGRAM)? == program.as_native();
        require(is_own, "the kernel belongs to another program")?;
        let parameters = raw.query_value(CL_KERNEL_NUM_ARGS)?;
        let source = KernelSource::Imported(Object::new(raw, ownership, program.clone()));
        // SAFETY: the count was just read from this kernel, and the caller promises to use the
        // kernel only through the result.
        Ok(unsafe { Self::new(source, parameters) })
    }

    /// The raw kernel, which is not retained. Once this value is dropped, another thread may lease
    /// the same kernel.
    ///
    /// An argument that this lease has not set may be left from an earlier lease, and may dangle.
    /// [`launch`](Self::launch) does not count an argument as set if it was set through the raw
    /// kernel. Settings made with `clSetKernelExecInfo` stay for later leases, so make them only on
    /// an imported kernel.
    #[must_use]
    pub fn as_native(&self) -> cl_kernel {
        match &self.source {
            KernelSource::Leased(lease) => lease.handle().pointer(),
            KernelSource::Imported(object) => object.native().pointer(),
        }
    }

    fn context(&self) -> &Context {
        match &self.source {
            KernelSource::Leased(lease) => lease.object().parents(),
            KernelSource::Imported(object) => object.parents().object().parents(),
        }
    }

    /// Sets an argument for the launches that follow. After an error it counts as not set.
    ///
    /// # Errors
    /// [`Error::InvalidInput`] if there is no such parameter, [`Error::WrongContext`], or the
    /// driver's errors, as for a value of the wrong size.
    ///
    /// # Safety
    /// The argument is of the parameter's kind: a buffer for a `global` or `constant` pointer,
    /// [`Local`](super::Local) for a `local` one, a sampler for a `sampler_t`, and otherwise a
    /// value. Where the driver expects an object, it dereferences whatever it is given. An object
    /// with no wrapper here, such as an image, is passed as its address in a `usize`, and must stay
    /// alive until the last launch.
    pub unsafe fn set_arg(&mut self, index: usize, argument: impl Argument) -> Result<()> {
        require(index < self.arguments.len(), "the kernel has no parameter with this index")?;
        let _replaced = std::mem::replace(&mut self.arguments[index], ArgumentState::Unset);
        let handle;
        let (size, value, state) = match argument.encode().0 {
            ArgumentData::Value(bytes) => {
                (bytes.len(), bytes.as_ptr().cast(), ArgumentState::Set { _held: None })
            }
            ArgumentData::Local(size) => (size, ptr::null(), ArgumentState::Local(size)),
            ArgumentData::Object(object) => {
                self.context().check_same(object.parents().as_native())?;
                handle = object.native().pointer();
                let state = ArgumentState::Set { _held: Some(object.clone()) };
                (size_of_val(&handle), (&raw const handle).cast(), state)
            }
        };
        require(size > 0, "an argument cannot be empty")?;
        // SAFETY: only this thread uses the kernel (guarantee Exclusive), `value` is null or has
        // `size` bytes, and the caller vouches for its kind.
        let set =
            || unsafe { kernel::set_kernel_arg(self.as_native(), index as cl_uint, size, value) };
        call("clSetKernelArg", set)?;
        self.arguments[index] = state;
        Ok(())
    }

    /// PoCL aborts if a launch has more local memory than the device.
    fn check_local_memory(&self, queue: &Queue) -> Result<()> {
        let asked = self.arguments.iter().fold(0_u64, |sum, argument| match argument {
            ArgumentState::Local(bytes) => sum.saturating_add(*bytes as u64),
            _ => sum,
        });
        if asked == 0 {
            return Ok(());
        }
        let (device, raw) = (queue.device()?, self.as_native());
        let number = |bytes: Vec<u8>| bytemuck::try_pod_read_unaligned::<u64>(&bytes).ok();
        let room = call("clGetDeviceInfo", || get_device_data(device, CL_DEVICE_LOCAL_MEM_SIZE))?;
        // The driver's figure adds the kernel's own local variables to the arguments.
        let used = || kernel::get_kernel_work_group_data(raw, device, CL_KERNEL_LOCAL_MEM_SIZE);
        let used = number(call("clGetKernelWorkGroupInfo", used)?).unwrap_or(0).max(asked);
        require(
            number(room).is_none_or(|room| used <= room),
            "the device has less local memory than the launch needs",
        )
    }

    /// Enqueues the kernel over `global` work-items in one to three dimensions, in groups of
    /// `local` or of the driver's choice, and returns at once. The driver keeps the kernel and its
    /// arguments until the command ends, and an exit of the process waits for it.
    ///
    /// # Errors
    /// [`Error::ArgumentNotSet`], [`Error::WrongContext`], [`Error::InvalidInput`] for a size of
    /// zero, a wrong number of dimensions or too much local memory, or the driver's errors.
    ///
    /// # Safety
    /// With these arguments and sizes the kernel has no undefined behaviour: it stays inside its
    /// buffers, and does not race with itself or with other commands. On a CPU device it runs in
    /// this process's memory.
    pub unsafe fn launch<const DIMENSIONS: usize>(
        &self,
        queue: &Queue,
        global: [usize; DIMENSIONS],
        local: Option<[usize; DIMENSIONS]>,
    ) -> Result<Event> {
        self.context().check_same(queue.context().as_native())?;
        if let Some(index) = self.arguments.iter().position(|it| matches!(it, ArgumentState::Unset))
        {
            return Err(Error::ArgumentNotSet { index });
        }
        require((1..=3).contains(&DIMENSIONS), "a launch has one to three dimensions")?;
        let mut sizes = global.iter().chain(local.iter().flatten());
        require(sizes.all(|&size| size > 0), "a work size cannot be zero")?;
        self.check_local_memory(queue)?;
        // SAFETY: every argument is set and alive, both arrays have `DIMENSIONS` sizes, and the
        // caller vouches for the kernel's code. The event is new.
        unsafe {
            let enqueue = || {
                enqueue_nd_range_kernel(
                    queue.as_native(),
                    self.as_native(),
                    DIMENSIONS as cl_uint,
                    ptr::null(),
                    global.as_ptr(),
                    local.as_ref().map_or(ptr::null(), |local| local.as_ptr()),
                    0,
                    ptr::null(),
                )
                .inspect(|&event| await_at_exit(queue.as_native(), event))
            };
            Event::adopt(queue, call("clEnqueueNDRangeKernel", enqueue)?)
        }
    }
}
