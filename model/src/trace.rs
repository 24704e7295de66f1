//! Events for the `tracing` feature. None is on the warm path, and none is sent under a lock.

/// Whether [`emit`] does anything.
pub(crate) const ENABLED: bool = cfg!(feature = "tracing");

/// Reports that `event` happened to a handle of `library`, in the context at `address`.
#[cfg_attr(not(feature = "tracing"), expect(unused_variables))]
pub(crate) fn emit(event: &'static str, library: &'static str, address: usize) {
    // Subscribers keep thread-locals, and panic if they are called once those are gone.
    if ENABLED && !crate::thread::is_exiting() {
        #[cfg(feature = "tracing")]
        crate::contain::quietly(|| {
            tracing::debug!(target: "leasehold", event, library, context = format_args!("{address:#x}"));
        });
    }
}
