//! How a kernel reads an image.

use super::context::ContextChild;
use super::gate::call;
use super::{Context, kind};
use crate::{Ownership, Result};
use cl3::sampler::{self, CL_SAMPLER_CONTEXT};
use cl3::types::{cl_addressing_mode, cl_filter_mode, cl_sampler};
use leasehold_model::Object;

/// A sampler, which holds its context.
#[derive(Clone, Debug)]
pub struct Sampler(ContextChild);

impl Sampler {
    /// Creates a sampler. The modes are the `CL_ADDRESS_*` and `CL_FILTER_*` of [`cl3::memory`].
    ///
    /// # Errors
    /// The driver's errors, as for an unknown mode or a context without images.
    pub fn new(
        context: &Context,
        normalized_coordinates: bool,
        addressing: cl_addressing_mode,
        filter: cl_filter_mode,
    ) -> Result<Self> {
        let normalized = normalized_coordinates.into();
        let create =
            || sampler::create_sampler(context.as_native(), normalized, addressing, filter);
        // SAFETY: the sampler was just created, so its reference is ours to give up.
        unsafe { context.adopt(&kind::SAMPLER, call("clCreateSampler", create)?) }.map(Self)
    }

    /// Wraps a sampler of `context`.
    ///
    /// # Errors
    /// [`NullHandle`](crate::Error::NullHandle), [`WrongContext`](crate::Error::WrongContext), or
    /// the driver's errors.
    ///
    /// # Safety
    /// See [importing](super#importing).
    pub unsafe fn from_native(
        context: &Context,
        raw: cl_sampler,
        ownership: Ownership,
    ) -> Result<Self> {
        // SAFETY: the caller promises a live sampler, and gives up a reference if it is owned.
        let raw = unsafe { context.check_import(&kind::SAMPLER, CL_SAMPLER_CONTEXT, raw) }?;
        Ok(Self(Object::new(raw, ownership, context.clone())))
    }

    /// The raw sampler, which is not retained.
    #[must_use]
    pub fn as_native(&self) -> cl_sampler {
        self.0.native().pointer()
    }

    pub(super) fn object(&self) -> &ContextChild {
        &self.0
    }
}
