//! Contexts, and the check that an object belongs to one.

use super::gate::{call_and_cover, check_open, cover_driver};
use super::kind::{self, ObjectKind};
use super::native::{NativeObject, Pointer};
use super::status::require;
use super::{Device, drain};
use crate::{CloseToken, Error, Ownership, Result};
use cl3::context::{self, CL_CONTEXT_DEVICES, CL_CONTEXT_PLATFORM};
use cl3::types::{cl_context, cl_context_properties, cl_uint};
use leasehold_model::Object;
use std::ptr;

/// An object that was created in a context, and keeps that context alive.
pub(super) type ContextChild = Object<NativeObject, Context>;

/// A context, which holds its devices. It closes when its last clone and last child are dropped.
///
/// If it is owned and has a sub-device, that drop waits up to a second for the driver's threads to
/// release their references to it.
#[derive(Clone, Debug)]
pub struct Context(Object<NativeObject, Vec<Device>>);

impl Context {
    /// Creates a context over `devices`.
    ///
    /// # Errors
    /// [`Error::InvalidInput`] for no devices, or those of two platforms. The driver's errors.
    pub fn new(devices: &[&Device]) -> Result<Self> {
        require(!devices.is_empty(), "a context needs a device")?;
        let platform = devices[0].platform()?;
        for device in &devices[1..] {
            require(device.platform()? == platform, "a context cannot span platforms")?;
        }
        let ids: Vec<_> = devices.iter().map(|device| device.as_native()).collect();
        let properties = [CL_CONTEXT_PLATFORM, platform as cl_context_properties, 0];
        let raw = call_and_cover("clCreateContext", || {
            context::create_context(&ids, properties.as_ptr(), None, ptr::null_mut())
        })?;
        // SAFETY: the context was just created over `devices`, so its reference is ours to give up.
        // Only the wrapper releases it.
        unsafe {
            let raw = NativeObject::new(&kind::CONTEXT, raw)?;
            Ok(Self::wrap(devices, raw, Ownership::Owned))
        }
    }

    /// Wraps a context that was created over `devices`, in any order. The result has its own
    /// [`on_close`](Self::on_close) callbacks, but its objects can be used with those of any other
    /// wrapper of the same context.
    ///
    /// # Errors
    /// [`Error::NullHandle`], [`Error::WrongContext`] if those are not its devices (a sub-device
    /// may stand for its root), or the driver's errors.
    ///
    /// # Safety
    /// See [importing](super#importing).
    pub unsafe fn from_native(
        devices: &[&Device],
        raw: cl_context,
        ownership: Ownership,
    ) -> Result<Self> {
        // SAFETY: the caller promises a live context, and only the wrapper may release it.
        let raw = unsafe { NativeObject::new(&kind::CONTEXT, raw) }?;
        // For a sub-device, PoCL lists the root device that it was split from.
        let listed = raw.query_objects(CL_CONTEXT_DEVICES)?;
        let none_foreign = devices.iter().all(|ours| listed.iter().any(|&id| ours.is_part_of(id)));
        let none_missing = listed.iter().all(|&id| devices.iter().any(|ours| ours.is_part_of(id)));
        if !(none_foreign && none_missing) {
            return Err(Error::WrongContext);
        }
        // SAFETY: the devices were checked above. The caller gives up a reference to an owned
        // context, and keeps a borrowed one alive.
        Ok(unsafe { Self::wrap(devices, raw, ownership) })
    }

    /// # Safety
    /// `raw` is a context over `devices`. If it is owned, the caller gives up a reference to it. If
    /// it is borrowed, it outlives the result, its clones and its children.
    unsafe fn wrap(devices: &[&Device], raw: NativeObject, ownership: Ownership) -> Self {
        if let Some(Ok(platform)) = devices.first().map(|device| device.platform()) {
            // SAFETY: the driver has just named it.
            unsafe { cover_driver(platform) };
        }
        let object = Object::new(raw, ownership, Vec::from_iter(devices.iter().copied().cloned()));
        drain::wait_before_release(&object, ownership, object.parents(), |context, _| {
            drain::wait_for_references(context)
        });
        Self(object)
    }

    /// The raw context, which is not retained.
    #[must_use]
    pub fn as_native(&self) -> cl_context {
        self.0.native().pointer()
    }

    /// The devices that this context was given.
    #[must_use]
    pub fn devices(&self) -> &[Device] {
        self.0.parents()
    }

    /// Registers `callback` to run on the thread that drops the last clone or child of this
    /// context, after the children are released and before the context is. The newest callback runs
    /// first, and a panic in one does not stop the others. A callback that owns this context, or a
    /// child of it, keeps the context open until the callback is removed.
    ///
    /// # Errors
    /// [`Error::ShutDown`], [`Error::Forked`].
    pub fn on_close(&self, callback: impl FnOnce() + Send + 'static) -> Result<CloseToken> {
        check_open()?;
        self.0.on_close(callback).map_err(Error::from_core)
    }

    /// Fails unless `other` is this context. Comparing addresses is enough, because both are alive.
    pub(super) fn check_same(&self, other: cl_context) -> Result<()> {
        if self.as_native() == other { Ok(()) } else { Err(Error::WrongContext) }
    }

    /// Checks that an object given to `from_native` belongs to this context, by reading its context
    /// from `property`. Takes no ownership.
    ///
    /// # Safety
    /// As for [`NativeObject::new`].
    pub(super) unsafe fn check_import(
        &self,
        kind: &'static ObjectKind,
        property: cl_uint,
        pointer: Pointer,
    ) -> Result<NativeObject> {
        // SAFETY: the caller meets the contract of `NativeObject::new`.
        let raw = unsafe { NativeObject::new(kind, pointer) }?;
        self.check_same(raw.query_object(property)?)?;
        Ok(raw)
    }

    /// Takes ownership of an object that was just created in this context.
    ///
    /// # Safety
    /// The caller gives up its reference to `pointer`, an object of this kind in this context.
    pub(super) unsafe fn adopt(
        &self,
        kind: &'static ObjectKind,
        pointer: Pointer,
    ) -> Result<ContextChild> {
        // SAFETY: the caller's reference keeps the object alive until the wrapper's last drop,
        // which is the only release.
        Ok(Object::new(
            unsafe { NativeObject::new(kind, pointer) }?,
            Ownership::Owned,
            self.clone(),
        ))
    }
}
