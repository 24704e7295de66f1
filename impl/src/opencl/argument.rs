//! The types that can be passed as kernel arguments.

use super::context::ContextChild;
use super::{Buffer, Pod, Sampler};
use sealed::{Encode, Encoded};

/// A kernel argument: a `&Buffer<T>`, a `&Sampler`, [`Local`] memory, or a [`Pod`] value such as
/// `1.5_f32`, or `[i32; 4]` for an `int4`. Other crates cannot implement it.
pub trait Argument: Encode {}

/// The argument for a `local` pointer: scratch memory for each work-group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Local {
    /// Its size.
    pub bytes: usize,
}

pub(super) enum ArgumentData<'a> {
    Value(&'a [u8]),
    Local(usize),
    Object(&'a ContextChild),
}

mod sealed {
    #[expect(missing_debug_implementations, reason = "users cannot name it")]
    pub struct Encoded<'a>(pub(in crate::opencl) super::ArgumentData<'a>);

    pub trait Encode {
        fn encode(&self) -> Encoded<'_>;
    }
}

impl<T: Pod> Argument for T {}
impl<T: Pod> Encode for T {
    fn encode(&self) -> Encoded<'_> {
        Encoded(ArgumentData::Value(bytemuck::bytes_of(self)))
    }
}

impl Argument for Local {}
impl Encode for Local {
    fn encode(&self) -> Encoded<'_> {
        Encoded(ArgumentData::Local(self.bytes))
    }
}

impl<T> Argument for &Buffer<T> {}
impl<T> Encode for &Buffer<T> {
    fn encode(&self) -> Encoded<'_> {
        Encoded(ArgumentData::Object(self.object()))
    }
}

impl Argument for &Sampler {}
impl Encode for &Sampler {
    fn encode(&self) -> Encoded<'_> {
        Encoded(ArgumentData::Object(self.object()))
    }
}
