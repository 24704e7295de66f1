//! The cause of a failure through cudarc's traits, which can return only a status of cuBLAS.

use crate::harness::cases;
use crate::support::controls::Controls;
use crate::support::driver::reset;
use crate::support::work::Product;
use crate::support::{device, on_thread, untracked_device};
use leasehold::Error;
use leasehold::cuda::{Context, Cublas, last_refusal};
use leasehold::cudarc::cublas::result::CublasError;
use leasehold::cudarc::cublas::sys::cublasStatus_t::CUBLAS_STATUS_NOT_INITIALIZED;

cases! {
    AnyDriver: an_abandoned_context_is_named, a_user_with_no_context_learns_of_a_reset;
    TestDriver: a_failure_of_cublas_itself_has_no_other_cause;
}

const REFUSED: Result<(), CublasError> = Err(CublasError(CUBLAS_STATUS_NOT_INITIALIZED));

/// Fault: the status is all that there is, and `last_error` is empty.
fn an_abandoned_context_is_named() {
    let (cuda, stream) = device();
    let (gpu, mut product) = (Context::of(&cuda).unwrap(), Product::new(&stream, 0));
    let blas = leasehold::cublas(&stream).unwrap();
    gpu.abandon();
    assert_eq!((last_refusal(), gpu.stats().last_error), (None, None));
    assert_eq!(product.launch(&blas), REFUSED);
    let causes = [last_refusal(), gpu.stats().last_error, gpu.stats_of::<Cublas>().last_error];
    assert_eq!(causes, [const { Some(Error::Closed) }; 3]);
    assert_eq!(on_thread(last_refusal), None);
}

/// Fault: the cause is only in the stats of a context that its user can no longer name.
fn a_user_with_no_context_learns_of_a_reset() {
    let cuda = untracked_device();
    let blas = leasehold::cublas(&cuda.default_stream()).unwrap();
    // SAFETY: the default stream is built in, and there is nothing else.
    unsafe { reset(&cuda) };
    assert_eq!(blas.get_pointer_mode().map(drop), REFUSED);
    drop(blas);
    assert_eq!(last_refusal(), Some(Error::Closed));
}

/// Fault: an earlier refusal is blamed for a status that cuBLAS gave.
fn a_failure_of_cublas_itself_has_no_other_cause() {
    let (controls, stream) = (Controls::find().unwrap(), device().1);
    let (mut product, blas) = (Product::new(&stream, 0), leasehold::cublas(&stream).unwrap());
    controls.fail("cuThreadExchangeStreamCaptureMode", 1, 999);
    assert_eq!(product.launch(&blas), REFUSED);
    assert!(matches!(last_refusal(), Some(Error::Vendor { status: 999, .. })));
    controls.fail("cublasSgemm", 1, 1);
    assert_eq!((product.launch(&blas), last_refusal()), (REFUSED, None));
}
