//! Root devices and sub-devices.

use super::gate::{call, call_and_cover, check_open};
use super::kind;
use super::native::{NativeObject, Pointer, decode_string};
use super::status::require;
use crate::{Error, Ownership, Result};
use cl3::device::{self, CL_DEVICE_NAME, CL_DEVICE_PARENT_DEVICE, CL_DEVICE_PLATFORM};
use cl3::error_codes::CL_PLATFORM_NOT_FOUND_KHR;
use cl3::types::{cl_device_id, cl_device_partition_property};
use leasehold_model::Object;
use std::ptr;
use std::sync::OnceLock;

/// A root device, which is never released, or a sub-device, which holds the device it is part of.
#[derive(Clone, Debug)]
pub struct Device(Object<NativeObject, Option<Device>>);

impl Device {
    /// The root devices of every platform, in the loader's order. There is at least one.
    ///
    /// # Errors
    /// [`Error::MissingLibrary`] without an OpenCL loader, and [`Error::NoPlatform`] without a
    /// driver. If no platform offers a device, the first error from a platform, or else
    /// [`Error::NoSuchDevice`].
    pub fn all() -> Result<Vec<Self>> {
        // While one thread makes PoCL load its devices, PoCL tells other threads that it has none.
        // So all threads wait for one discovery to finish before they run their own.
        static LOADED: OnceLock<()> = OnceLock::new();
        check_open()?;
        LOADED.get_or_init(|| drop(Self::discover()));
        Self::discover()
    }

    fn discover() -> Result<Vec<Self>> {
        let platforms = match call_and_cover("clGetPlatformIDs", cl3::platform::get_platform_ids) {
            Err(Error::Vendor { status: CL_PLATFORM_NOT_FOUND_KHR, .. }) => Vec::new(),
            other => other?,
        };
        if platforms.is_empty() {
            return Err(Error::NoPlatform);
        }
        let (mut devices, mut failure) = (Vec::new(), None);
        for platform in platforms {
            // One broken driver must not hide the devices of the others.
            match call_and_cover("clGetDeviceIDs", || {
                device::get_device_ids(platform, device::CL_DEVICE_TYPE_ALL)
            }) {
                Ok(ids) => devices.extend(ids),
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        if devices.is_empty() {
            return Err(failure.unwrap_or(Error::NoSuchDevice { ordinal: 0, count: 0 }));
        }
        // SAFETY: these are root devices, which live as long as the process and are never released.
        let wrap = |id| unsafe { Ok(Self::wrap(NativeObject::new(&kind::DEVICE, id)?, None)) };
        devices.into_iter().map(wrap).collect()
    }

    /// Splits this device into as many sub-devices of `compute_units` each as it has room for.
    ///
    /// # Errors
    /// [`Error::InvalidInput`] for no units, or more than it has. The driver's errors: most GPUs
    /// cannot be split.
    pub fn partition(&self, compute_units: u32) -> Result<Vec<Self>> {
        let most = self.0.native().query_value(device::CL_DEVICE_MAX_COMPUTE_UNITS)?;
        let fits = (1..=most).contains(&compute_units);
        require(fits, "a sub-device needs from one to all of its parent's compute units")?;
        let units = compute_units as cl_device_partition_property;
        let properties = [device::CL_DEVICE_PARTITION_EQUALLY, units, 0];
        let split = || device::create_sub_devices(self.as_native(), &properties);
        let ids = call("clCreateSubDevices", split)?.into_iter();
        // SAFETY: each sub-device was just split from this device, so its reference is ours to give
        // up. Only its wrapper releases it.
        ids.map(|id| unsafe { Ok(Self::wrap(NativeObject::new(&kind::DEVICE, id)?, Some(self))) })
            .collect()
    }

    /// Wraps a sub-device of `parent`, or a root device if `parent` is `None`. A root device is
    /// never released, whatever `ownership` says.
    ///
    /// # Errors
    /// [`Error::NullHandle`], [`Error::InvalidInput`] for the wrong parent, or the driver's errors.
    ///
    /// # Safety
    /// See [importing](super#importing).
    pub unsafe fn from_native(
        parent: Option<&Self>,
        raw: cl_device_id,
        ownership: Ownership,
    ) -> Result<Self> {
        // SAFETY: the caller promises a live device, and only the wrapper may release it.
        let raw = unsafe { NativeObject::new(&kind::DEVICE, raw) }?;
        let expected = parent.map_or(ptr::null_mut(), Self::as_native);
        require(
            raw.query_object(CL_DEVICE_PARENT_DEVICE)? == expected,
            "the device has another parent",
        )?;
        Ok(match ownership {
            // SAFETY: the parent was checked above, and the caller gives up a reference.
            Ownership::Owned => unsafe { Self::wrap(raw, parent) },
            Ownership::Borrowed => Self(Object::new(raw, ownership, parent.cloned())),
        })
    }

    /// Takes ownership of a sub-device, and borrows a root device.
    ///
    /// # Safety
    /// Either `raw` is a root device and `parent` is `None`, or it is a sub-device of `parent` and
    /// the caller gives up a reference to it.
    unsafe fn wrap(raw: NativeObject, parent: Option<&Self>) -> Self {
        let ownership = if parent.is_some() { Ownership::Owned } else { Ownership::Borrowed };
        Self(Object::new(raw, ownership, parent.cloned()))
    }

    /// The raw device, which is not retained.
    #[must_use]
    pub fn as_native(&self) -> cl_device_id {
        self.0.native().pointer()
    }

    /// The driver's name for this device.
    ///
    /// # Errors
    /// The driver's errors.
    pub fn name(&self) -> Result<String> {
        Ok(decode_string(&self.0.native().query_bytes(CL_DEVICE_NAME)?))
    }

    pub(super) fn platform(&self) -> Result<Pointer> {
        self.0.native().query_object(CL_DEVICE_PLATFORM)
    }

    pub(super) fn is_sub_device(&self) -> bool {
        self.0.parents().is_some()
    }

    /// Whether `raw` is this device, or one that it was split from.
    pub(super) fn is_part_of(&self, raw: cl_device_id) -> bool {
        self.as_native() == raw || self.0.parents().as_ref().is_some_and(|up| up.is_part_of(raw))
    }
}
