//! A raw OpenCL object of any kind, which implements the core's `Native` trait.

use super::status::Check;
use crate::{Error, Result};
use bytemuck::Pod;
use cl3::error_codes::CL_INVALID_VALUE;
use cl3::types::{cl_int, cl_uint};
use leasehold_model::Native;
use std::ffi::c_void;
use std::{fmt, ptr};

/// What every OpenCL handle type is an alias of.
pub(super) type Pointer = *mut c_void;

type Release = unsafe fn(Pointer) -> Result<(), cl_int>;
type Query = fn(Pointer, cl_uint) -> Result<Vec<u8>, cl_int>;

/// The release and query functions for one kind of object, each with its OpenCL name for errors.
pub(super) struct ObjectKind {
    pub(super) name: &'static str,
    pub(super) release: (Release, &'static str),
    pub(super) query: (Query, &'static str),
}

/// A non-null pointer to a live object. Dropping it releases nothing: the core's `Object`, which
/// wraps it, does that.
#[derive(Clone)]
pub(super) struct NativeObject {
    address: usize,
    kind: &'static ObjectKind,
}

impl NativeObject {
    /// # Safety
    /// `pointer` is null, or an object of this kind that is alive whenever the result is used.
    pub(super) unsafe fn new(kind: &'static ObjectKind, pointer: Pointer) -> Result<Self> {
        if pointer.is_null() {
            return Err(Error::NullHandle { kind: kind.name });
        }
        Ok(Self { address: pointer.expose_provenance(), kind })
    }

    pub(super) fn pointer(&self) -> Pointer {
        ptr::with_exposed_provenance_mut(self.address)
    }

    pub(super) fn query_bytes(&self, property: cl_uint) -> Result<Vec<u8>> {
        let (query, function) = self.kind.query;
        query(self.pointer(), property).check(function)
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
        // SAFETY: only the owner of a reference calls this, once, as its last use of the object
        // (guarantees Owned and Once).
        unsafe { release(self.pointer()) }.check(function)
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
