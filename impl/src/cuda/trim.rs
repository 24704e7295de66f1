//! Giving memory back without closing a context.

use super::context::Context;
use super::kind::LibraryBackend;
use super::library::Library;
use crate::raw::contexts::abandon_dropped;

impl Context {
    /// Destroys every idle handle, those of sleeping threads and of [`Pool`](super::Pool)s too, and returns their number. It spares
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

    /// Like [`trim`](Self::trim), for the process's pool of library `L` alone. That of cuBLASLt includes
    /// the memory pools behind its workspaces.
    pub fn trim_of<L: Library>(&self) -> usize {
        self.trim_to::<L>(0)
    }

    /// Like [`trim_of`](Self::trim_of), but leaves `floor` handles, the leased ones included. So a lease is
    /// served even if the device then fills up. For cuBLASLt it leaves as many memory pools too.
    pub fn trim_to<L: Library>(&self, floor: usize) -> usize {
        abandon_dropped();
        let handles = self.0.trim_to::<LibraryBackend<L>>(floor);
        #[cfg(feature = "cublaslt")]
        if std::any::TypeId::of::<L>() == std::any::TypeId::of::<super::Cublaslt>() {
            return handles + self.0.trim_to::<LibraryBackend<super::cublaslt::MemoryPool>>(floor);
        }
        handles
    }
}
