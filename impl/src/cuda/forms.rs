//! What a pool stores for one handle. A plain lease lends it in one *form*, as the library's raw
//! handle, and `with_cudarc` in another, as cudarc's wrapper. Both come from the same pool, so that one
//! cap counts them together.

use super::library::Library;
use super::stream::AnyStream;
use super::wrapping::{Wanted, Wrapper, Wrapping};
use crate::Result;
use cudarc::driver::CudaStream;
use cudarc::driver::sys::CUstream;
use leasehold_model::Prepare;
use std::any::Any;
use std::cell::OnceCell;
use std::sync::Arc;

/// The stream of a lease that does not want the raw form alone. The core passes only a stream on to a
/// create or a prepare, so the wish travels with that.
pub(super) struct Wanting(pub(super) Wanted, pub(super) Arc<CudaStream>);

impl AnyStream for Wanting {
    fn cu_stream(&self) -> CUstream {
        self.1.cu_stream()
    }

    fn as_cudarc(&self) -> Option<&Arc<CudaStream>> {
        Some(&self.1)
    }

    fn wanted(&self) -> Wanted {
        self.0
    }
}

/// One pooled handle of library `L`. Each unsafe method has the contract of the function of `Library`
/// with its name.
pub(super) struct Forms<L: Library> {
    /// A lease that leaves this empty marks the handle dirty, so that the next one's `prepare` can fill it.
    pub(super) raw: Option<L::Handle>,
    wrapper: OnceCell<Box<dyn Wrapper>>,
}

impl<L: Library> Forms<L> {
    pub(super) unsafe fn create(key: &L::Key, stream: Option<&dyn AnyStream>) -> Result<Self> {
        let mut this = Self { raw: None, wrapper: OnceCell::new() };
        // SAFETY: passed on from the caller. What is destroyed is new.
        unsafe {
            match (L::WRAPPING, stream.and_then(AnyStream::as_cudarc)) {
                (Wrapping::None, None) => this.raw = Some(L::create(key)?),
                (Wrapping::None, Some(stream)) => this.raw = Some(L::create_on(key, stream)?),
                (Wrapping::Open(create), _) => {
                    let (raw, wrapper) = create()?;
                    this = Self { raw: Some(raw), wrapper: wrapper.into() };
                }
                (Wrapping::Opaque { .. }, _) => {
                    if let Err(error) = this.complete(stream.map_or(Wanted::Raw, AnyStream::wanted))
                    {
                        drop(this.destroy());
                        return Err(error);
                    }
                }
            }
        }
        Ok(this)
    }

    /// Makes the forms that are wanted and missing.
    ///
    /// # Safety
    /// The handle's context is alive and current.
    unsafe fn complete(&mut self, wanted: Wanted) -> Result<()> {
        let Wrapping::Opaque { raw, .. } = L::WRAPPING else { return Ok(()) };
        // SAFETY: passed on from the caller.
        unsafe {
            if wanted != Wanted::Wrapper && self.raw.is_none() {
                self.raw = Some(raw()?);
            }
            if wanted != Wanted::Raw {
                self.any_wrapper()?;
            }
        }
        Ok(())
    }

    #[inline]
    pub(super) unsafe fn prepare(&mut self, stream: &dyn AnyStream, needs: Prepare) -> Result<()> {
        // SAFETY: passed on from the caller.
        unsafe {
            self.complete(stream.wanted())?;
            match (&mut self.raw, stream.as_cudarc()) {
                (Some(raw), Some(stream)) => L::prepare_on(raw, stream, needs),
                (Some(raw), None) => L::prepare(raw, stream.cu_stream(), needs),
                (None, _) => Ok(()),
            }
        }
    }

    /// The raw form, in a lease that has wanted it.
    #[inline(always)]
    pub(super) fn raw(&self) -> &L::Handle {
        self.raw.as_ref().expect("broke Clean: a lease began without its raw handle")
    }

    /// cudarc's form, which is made now if it is missing.
    ///
    /// # Safety
    /// The handle's context is alive and current.
    #[inline]
    unsafe fn any_wrapper(&self) -> Result<Option<&dyn Any>> {
        if let (Wrapping::Opaque { wrapper, .. }, None) = (L::WRAPPING, self.wrapper.get()) {
            // SAFETY: passed on from the caller.
            let new = unsafe { wrapper() }?;
            self.wrapper.get_or_init(|| new);
        }
        Ok(self.wrapper.get().map(|it| &**it as &dyn Any))
    }

    /// The same as the type that the library's `WRAPPING` makes.
    ///
    /// # Safety
    /// The handle's context is alive and current.
    #[cfg(any(feature = "cublas", feature = "cudnn"))]
    #[inline]
    pub(super) unsafe fn wrapper<W: Wrapper>(&self) -> Result<&W> {
        // SAFETY: passed on from the caller.
        let wrapper = unsafe { self.any_wrapper() }?.and_then(<dyn Any>::downcast_ref);
        Ok(wrapper.expect("broke Identity: a handle has another library's wrapper"))
    }

    pub(super) unsafe fn destroy(self) -> Result<()> {
        // SAFETY: passed on from the caller.
        unsafe {
            let raw = self.raw.map_or(Ok(()), |raw| L::destroy(raw));
            raw.and(self.wrapper.into_inner().map_or(Ok(()), |it| it.destroy()))
        }
    }

    pub(super) unsafe fn salvage(self) {
        self.wrapper.into_inner().into_iter().for_each(Wrapper::salvage);
        // SAFETY: passed on from the caller.
        self.raw.into_iter().for_each(|raw| unsafe { L::salvage(raw) });
    }
}
