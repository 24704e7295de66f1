//! What a library declares about its handles.

/// What is peculiar to one library's handles, from [`Backend::sharing`](crate::Backend::sharing).
///
/// ```
/// # use leasehold_model::Sharing;
/// let like_cublas = Sharing::new().device_memory(64 << 20).create_starves(true);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Sharing {
    pub(crate) streams: usize,
    pub(crate) device_memory: Option<usize>,
    pub(crate) create_starves: bool,
}

impl Sharing {
    /// A handle bears two streams, takes an unknown amount of memory, and its create does not starve.
    pub const fn new() -> Self {
        Self { streams: 2, device_memory: None, create_starves: false }
    }

    /// Sets how many streams can take turns on a handle at no cost. Zero counts as one. `usize::MAX` is
    /// for a library that orders its streams' work itself: its pools stop at 8 handles, unless
    /// [`keep`](crate::Policy::keep) is set.
    pub const fn streams(self, streams: usize) -> Self {
        Self { streams, ..self }
    }

    /// Sets about how many bytes of device memory a handle takes. Handles that are made for speed alone
    /// then take at most an eighth of the free memory. With zero, a lease creates a handle rather than
    /// wait for one, unless the pool is at its cap.
    pub const fn device_memory(self, bytes: usize) -> Self {
        Self { device_memory: Some(bytes), ..self }
    }

    /// Sets whether threads that launch without a break can keep a create from ever returning. New leases
    /// in the context then pause for a few milliseconds, now and then, while such a create is slow.
    pub const fn create_starves(self, create_starves: bool) -> Self {
        Self { create_starves, ..self }
    }
}

impl Default for Sharing {
    fn default() -> Self {
        Self::new()
    }
}
