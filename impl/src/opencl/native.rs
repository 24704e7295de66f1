//! A raw OpenCL object of any kind, which implements the core's `Native` trait.

use super::gate::{call, call_in_drop};
use super::kind::ObjectKind;
use super::status::{Check, require};
use crate::{Error, Result};
use bytemuck::Pod;
use cl3::error_codes::CL_INVALID_VALUE;
use cl3::program::CL_PROGRAM_BINARIES;
use cl3::types::cl_uint;
use leasehold_model::Native;
use std::ffi::c_void;
use std::{fmt, ptr};

/// What every OpenCL handle type is an alias of.
pub(super) type Pointer = *mut c_void;

/// A non-null pointer to a live object. Dropping it releases nothing: the core's `Object`, which
/// wraps it, does that.
#[derive(Clone)]
pub(super) struct NativeObject {
    address: usize,
    kind: &'static ObjectKind,
}

impl NativeObject {
    /// # Safety
    /// These conditions cover the result and all of its clones together:
    ///
    /// - `pointer` is null, or an object of the kind that the functions in `kind` take. The object
    ///   is alive whenever one of the values is used.
    /// - [`Native::release`] is called only if the caller gives up a reference to the object. It is
    ///   then called at most once, and is the last use of any of the values. An owned `Object`
    ///   makes that call when it closes (guarantees Owned and Once), so nothing else may make it.
    ///
    /// The second condition is stated here because the trait's method cannot be `unsafe`.
    pub(super) unsafe fn new(kind: &'static ObjectKind, pointer: Pointer) -> Result<Self> {
        if pointer.is_null() {
            return Err(Error::NullHandle { kind: kind.name });
        }
        Ok(Self { address: pointer.expose_provenance(), kind })
    }

    pub(super) fn pointer(&self) -> Pointer {
        ptr::with_exposed_provenance_mut(self.address)
    }

    /// The pointer, for a driver function that takes only one kind of object. cl3 declares many of
    /// those as safe, but a driver need not check the kind.
    ///
    /// # Panics
    /// If the object is of another kind.
    pub(super) fn pointer_of_kind(&self, kind: &ObjectKind) -> Pointer {
        assert_eq!(self.kind.name, kind.name, "the object is of the wrong kind");
        self.pointer()
    }

    pub(super) fn query_bytes(&self, property: cl_uint) -> Result<Vec<u8>> {
        // For this property, the driver writes through pointers that it reads from the buffer.
        require(property != CL_PROGRAM_BINARIES, "a program's binaries cannot be read as bytes")?;
        let (query, function) = self.kind.query;
        call(function, || query(self.pointer(), property))
    }

    /// Reads a property of fixed size. An answer of the wrong size is an error, where cl3's own
    /// decoding would panic.
    pub(super) fn query_value<T: Pod>(&self, property: cl_uint) -> Result<T> {
        let value = bytemuck::try_pod_read_unaligned(&self.query_bytes(property)?);
        value.map_err(|_| CL_INVALID_VALUE).check(self.kind.query.1)
    }

    /// Reads a property whose value is another object, or null.
    pub(super) fn query_object(&self, property: cl_uint) -> Result<Pointer> {
        self.query_value(property).map(ptr::with_exposed_provenance_mut)
    }

    /// Reads a property whose value is a list of objects.
    pub(super) fn query_objects(&self, property: cl_uint) -> Result<Vec<Pointer>> {
        let bytes = self.query_bytes(property)?;
        let addresses = bytes.chunks_exact(size_of::<usize>()).map(bytemuck::pod_read_unaligned);
        Ok(addresses.map(ptr::with_exposed_provenance_mut).collect())
    }
}

impl Native for NativeObject {
    type Error = Error;

    fn release(&self) -> Result<()> {
        let (release, function) = self.kind.release;
        // SAFETY: every value comes from `new`, whose caller promises that this call has a
        // reference to give up, and is the last use of the object.
        call_in_drop(function, || unsafe { release(self.pointer()) })
    }
}

impl fmt::Debug for NativeObject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.address)
    }
}

/// Decodes a string from the driver, without its trailing NUL, newlines and spaces.
pub(super) fn decode_string(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_end_matches(['\0', '\n', ' ']).to_owned()
}
