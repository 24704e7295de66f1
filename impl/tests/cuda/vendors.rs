//! What real drivers and libraries do beyond what their bindings describe.

use crate::harness::cases;
use crate::support::controls::Controls;
use crate::support::device;
use crate::support::work::RawSum;
use leasehold::cuda::{Context, Cublas};
use leasehold::cudarc::driver::{result, sys};
use leasehold::{Error, Ownership};
use std::ffi::c_void;
use std::ptr::null_mut;

cases! {
    AnyDriver: a_green_context_can_be_borrowed_but_not_owned;
    TestDriver: an_unknown_status_is_an_error_with_its_number, #[cfg(feature = "cudnn")] cudnn_8_is_named;
    Parent: #[cfg(feature = "cudnn")] lease_cudnn_8;
}

/// Fault: formatting a status that the bindings lack is an illegal instruction.
fn an_unknown_status_is_an_error_with_its_number() {
    let (controls, stream) = (Controls::find().unwrap(), device().1);
    for function in ["cuCtxGetId", "cublasCreate", "cublasSetStream"] {
        for number in [227, 1_000, 123_456] {
            if function == "cublasSetStream" {
                // cudarc's create sets a stream too, and does not say which of its calls has failed.
                leasehold::cublas(&stream).unwrap().handle();
            }
            controls.fail(function, 1, number);
            let error = leasehold::cublas(&stream).unwrap_err();
            assert!(matches!(error, Error::Vendor { status, .. } if status == number), "{error}");
            assert!(error.to_string().contains(function), "{error}");
            Context::of(stream.context()).unwrap().close().unwrap();
        }
    }
    drop(leasehold::cublas(&stream).unwrap());
}

/// Fault: the import succeeds, and the close fails with status 201.
fn a_green_context_can_be_borrowed_but_not_owned() {
    type Pointer = *mut c_void;
    macro_rules! driver {
        ($name:literal $(, $value:expr => $type:ty)*) => {
            assert_eq!(sys::culib().get::<unsafe extern "C" fn($($type),*) -> i32>($name).unwrap()($($value),*), 0)
        };
    }
    result::init().unwrap();
    let (mut resource, mut description, mut green, mut raw) =
        ([0_u64; 64], null_mut(), null_mut(), null_mut());
    // SAFETY: the signatures are CUDA's, which older bindings lack. The context outlives its close.
    unsafe {
        driver!("cuDeviceGetDevResource", 0 => i32, resource.as_mut_ptr() => *mut u64, 1 => u32);
        driver!("cuDevResourceGenerateDesc", &raw mut description => *mut Pointer, resource.as_mut_ptr() => *mut u64, 1 => u32);
        driver!("cuGreenCtxCreate", &raw mut green => *mut Pointer, description => Pointer, 0 => i32, 1 => u32);
        driver!("cuCtxFromGreenCtx", &raw mut raw => *mut sys::CUcontext, green => Pointer);
        let refusal = Context::from_native(raw, Ownership::Owned).unwrap_err();
        assert!(
            matches!(refusal, Error::InvalidInput { reason } if reason.contains("green")),
            "{refusal}"
        );

        let gpu = Context::from_native(raw, Ownership::Borrowed).unwrap();
        let blas = gpu.lease_raw::<Cublas>(null_mut()).unwrap();
        RawSum::new().compute(&blas);
        drop(blas);
        gpu.close().unwrap();
        driver!("cuGreenCtxDestroy", green => Pointer);
    }
}

/// Fault: cuDNN 8 is accepted, and its statuses and enums are misread.
#[cfg(feature = "cudnn")]
fn cudnn_8_is_named() {
    use crate::harness::{child, finish, test_driver};
    let folder = crate::support::Folder::new();
    let source = "unsigned long cudnnGetVersion(void) { return 8907; }";
    folder.link("libcudnn.so", source, &[test_driver().join("libcuda.so")]);
    let mut command = child("vendors::lease_cudnn_8");
    command.env("LD_LIBRARY_PATH", std::env::join_paths([&folder.0, test_driver()]).unwrap());
    let (status, output) = finish(command);
    assert!(status.success(), "{output}");
}

#[cfg(feature = "cudnn")]
fn lease_cudnn_8() {
    let error = leasehold::cudnn(&device().1).unwrap_err();
    assert!(
        matches!(&error, Error::MissingLibrary { detail, .. } if detail.contains("8.9")),
        "{error}"
    );
}
