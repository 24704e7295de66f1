//! Giving memory back without closing a context.

use super::context::Context;
use super::kind::LibraryBackend;
use super::library::Library;
use crate::raw::contexts::abandon_dropped;

impl Context {
    /// Destroys every idle handle, those of sleeping threads too, and returns their number. It spares
    /// one that a waiting lease is about to take, or that a graph still needs.
    ///
    /// Destroying a handle waits for all work in the context, and invalidates any graph capture in
    /// it. A failure to destroy one is recorded in [`stats`](Self::stats).
    ///
    /// ```no_run
    /// # fn f(gpu: &leasehold::cuda::Context) -> leasehold::Result<()> {
    /// let destroyed = gpu.trim();
    /// println!("{destroyed} handles freed, {} in use", gpu.stats().leased);
    /// # Ok(()) }
    /// ```
    pub fn trim(&self) -> usize {
        abandon_dropped();
        self.0.trim()
    }

    /// Like [`trim`](Self::trim), for the handles of library `L` alone. Those of cuBLASLt include
    /// the memory pools behind its workspaces.
    pub fn trim_of<L: Library>(&self) -> usize {
        abandon_dropped();
        let handles = self.0.trim_of::<LibraryBackend<L>>();
        #[cfg(feature = "cublaslt")]
        if std::any::TypeId::of::<L>() == std::any::TypeId::of::<super::Cublaslt>() {
            return handles + self.0.trim_of::<LibraryBackend<super::cublaslt::MemoryPool>>();
        }
        handles
    }
}
