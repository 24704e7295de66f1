//! Programs, which keep the pools of their kernels.

use super::context::ContextChild;
use super::gate::{call, call_and_cover, is_forked};
use super::native::decode_string;
use super::status::{c_string, require};
use super::{Context, kind};
use crate::{Error, Ownership, Result, Stats};
use cl3::device::{CL_DEVICE_NAME, get_device_data};
use cl3::error_codes::CL_BUILD_PROGRAM_FAILURE;
use cl3::program::{self, CL_PROGRAM_BUILD_LOG, CL_PROGRAM_CONTEXT, CL_PROGRAM_DEVICES};
use cl3::types::cl_program;
use leasehold_model::Object;
use std::ptr;

/// A program, which holds its context. Its last drop releases its idle kernels, whichever threads
/// used them.
#[derive(Clone, Debug)]
pub struct Program(ContextChild);

impl Program {
    /// Compiles OpenCL C for every device of `context`, with the compiler's `options`.
    ///
    /// # Errors
    /// [`Error::Build`] has the compiler's log. [`Error::InvalidInput`] for an empty source, a
    /// NUL in either text, or a last `-D` or `-I` with no value. The driver's errors.
    pub fn build(context: &Context, source: &str, options: &str) -> Result<Self> {
        // The driver reads a source of length zero up to a terminating NUL, which a `str` lacks.
        require(!source.is_empty(), "the source is empty")?;
        require(!source.contains('\0'), "the source contains a NUL")?;
        // PoCL crashes if the options end in a `-D` or `-I` with no value.
        let unfinished = matches!(options.split_whitespace().next_back(), Some("-D" | "-I"));
        require(!unfinished, "the last build option lacks its value")?;
        let options = c_string(options, "the build options contain a NUL")?;
        let create = || program::create_program_with_source(context.as_native(), &[source]);
        // SAFETY: the program was just created, so its reference is ours to give up.
        let this = Self(unsafe {
            context.adopt(&kind::PROGRAM, call("clCreateProgramWithSource", create)?)
        }?);
        let build =
            || program::build_program(this.as_native(), &[], &options, None, ptr::null_mut());
        match call_and_cover("clBuildProgram", build) {
            Err(Error::Vendor { status: CL_BUILD_PROGRAM_FAILURE, .. }) => {
                Err(Error::Build { log: this.log()? })
            }
            built => built.map(|()| this),
        }
    }

    fn log(&self) -> Result<String> {
        let mut sections = Vec::new();
        for device in self.0.native().query_objects(CL_PROGRAM_DEVICES)? {
            let name = call("clGetDeviceInfo", || get_device_data(device, CL_DEVICE_NAME))?;
            let log =
                || program::get_program_build_data(self.as_native(), device, CL_PROGRAM_BUILD_LOG);
            // A driver may stop at the first device that fails, and have no log for the others.
            let log = call("clGetProgramBuildInfo", log);
            let log = log.map_or_else(|error| error.to_string(), |log| decode_string(&log));
            sections.push(format!("{}:\n{log}", decode_string(&name)));
        }
        Ok(sections.join("\n"))
    }

    /// Wraps a program of `context`. It must be built before it can lease a kernel.
    ///
    /// # Errors
    /// [`Error::NullHandle`], [`Error::WrongContext`], or the driver's errors.
    ///
    /// # Safety
    /// See [importing](super#importing).
    pub unsafe fn from_native(
        context: &Context,
        raw: cl_program,
        ownership: Ownership,
    ) -> Result<Self> {
        // SAFETY: the caller promises a live program, and gives up a reference if it is owned.
        let raw = unsafe { context.check_import(&kind::PROGRAM, CL_PROGRAM_CONTEXT, raw) }?;
        Ok(Self(Object::new(raw, ownership, context.clone())))
    }

    /// The raw program, which is not retained.
    #[must_use]
    pub fn as_native(&self) -> cl_program {
        self.0.native().pointer()
    }

    /// The counts of this program's pooled kernels, of all names together.
    pub fn stats(&self) -> Stats {
        if is_forked() {
            let mut stats = Stats::default();
            stats.last_error = Some(Error::Forked);
            return stats;
        }
        self.0.stats().map_error(Error::from_core)
    }

    /// Releases every idle kernel, and returns their number. OpenCL refuses to rebuild a program
    /// while any of its kernels exist.
    pub fn trim(&self) -> usize {
        if is_forked() { 0 } else { self.0.trim() }
    }

    pub(super) fn object(&self) -> &ContextChild {
        &self.0
    }
}
