//! cuSPARSE.

use super::lifecycle::{Subject, library_cases};
use super::{address, numbers, untracked};
use leasehold::cuda::{Cusparse, Lease};
use leasehold::cudarc::cusparse::sys;
use leasehold::cudarc::driver::CudaStream;
use leasehold::cudarc::driver::sys::CUstream;
use std::ptr::null_mut;
use std::sync::Arc;

library_cases! {
    Cusparse;
    AnyDriver: settings_are_restored, nobody_queues;
    Gpu: sparse_product_matches_the_cpu;
}

impl Subject for Cusparse {
    const STEM: &str = "cusparse";
    const MIB: i64 = 0;
    const LEASE: fn(&Arc<CudaStream>) -> leasehold::Result<Lease<Self>> = leasehold::cusparse;

    fn bound(handle: sys::cusparseHandle_t) -> Option<CUstream> {
        let mut stream = null_mut();
        // SAFETY: the handle is leased.
        unsafe { sys::cusparseGetStream(handle, &raw mut stream) }.result().unwrap();
        Some(stream.cast())
    }
}

fn nobody_queues() {
    all::nobody_queues::<Cusparse>();
}

fn settings_are_restored() {
    use sys::cusparsePointerMode_t::{CUSPARSE_POINTER_MODE_DEVICE, CUSPARSE_POINTER_MODE_HOST};
    let (cuda, stream) = untracked();
    let other = cuda.new_stream().unwrap();
    for _ in 0..2 {
        let lease = leasehold::cusparse(&stream).unwrap();
        let (handle, mut mode) = (*lease.handle(), CUSPARSE_POINTER_MODE_DEVICE);
        assert_eq!(Cusparse::bound(handle), Some(stream.cu_stream()));
        // SAFETY: the handle is leased, and the stream is alive.
        unsafe {
            sys::cusparseGetPointerMode(handle, &raw mut mode).result().unwrap();
            sys::cusparseSetPointerMode(handle, CUSPARSE_POINTER_MODE_DEVICE).result().unwrap();
            sys::cusparseSetStream(handle, other.cu_stream().cast()).result().unwrap();
        }
        assert_eq!(mode, CUSPARSE_POINTER_MODE_HOST);
    }
}

/// `y = 2 A x - y`, for a matrix in compressed rows.
fn sparse_product_matches_the_cpu() {
    let (rows, columns) = (300, 200);
    let (dense, x, y) =
        (numbers::<f32>(rows * columns, 1), numbers::<f32>(columns, 2), numbers::<f32>(rows, 3));
    let (mut offsets, mut indices, mut values, mut expected) = (vec![0], vec![], vec![], vec![]);
    for (row, y) in dense.chunks(columns).zip(&y) {
        let kept = || row.iter().enumerate().filter(|(_, value)| value.abs() == 3.0);
        indices.extend(kept().map(|(column, _)| column as i32));
        values.extend(kept().map(|(_, &value)| value));
        offsets.push(values.len() as i32);
        expected.push(2.0 * kept().map(|(column, value)| value * x[column]).sum::<f32>() - y);
    }

    let (_, stream) = untracked();
    let [offsets, indices] = [offsets, indices].map(|host| stream.clone_htod(&host).unwrap());
    let [values, x, y] = [values, x, y].map(|host| stream.clone_htod(&host).unwrap());
    let (rows, columns, count) = (rows as i64, columns as i64, values.len() as i64);
    let (float, index) =
        (sys::cudaDataType::CUDA_R_32F, sys::cusparseIndexType_t::CUSPARSE_INDEX_32I);
    let base = sys::cusparseIndexBase_t::CUSPARSE_INDEX_BASE_ZERO;
    let plain = sys::cusparseOperation_t::CUSPARSE_OPERATION_NON_TRANSPOSE;
    let algorithm = sys::cusparseSpMVAlg_t::CUSPARSE_SPMV_ALG_DEFAULT;
    let scalars = [2.0_f32, -1.0];
    let [alpha, beta] = scalars.each_ref().map(|scalar| std::ptr::from_ref(scalar).cast());
    let (mut a, mut input, mut output, mut bytes) = (null_mut(), null_mut(), null_mut(), 0);
    let lease = leasehold::cusparse(&stream).unwrap();
    let handle = *lease.handle();
    // SAFETY: each descriptor has its arrays' shapes, and the buffer has the size asked for.
    unsafe {
        let (offsets, indices, values) = (address(&offsets), address(&indices), address(&values));
        sys::cusparseCreateCsr(
            &raw mut a, rows, columns, count, offsets, indices, values, index, index, base, float,
        )
        .result()
        .unwrap();
        sys::cusparseCreateDnVec(&raw mut input, columns, address(&x), float).result().unwrap();
        sys::cusparseCreateDnVec(&raw mut output, rows, address(&y), float).result().unwrap();
        sys::cusparseSpMV_bufferSize(
            handle,
            plain,
            alpha,
            a,
            input,
            beta,
            output,
            float,
            algorithm,
            &raw mut bytes,
        )
        .result()
        .unwrap();
        let buffer = stream.alloc_zeros::<u8>(bytes.max(1)).unwrap();
        sys::cusparseSpMV(
            handle,
            plain,
            alpha,
            a,
            input,
            beta,
            output,
            float,
            algorithm,
            address(&buffer),
        )
        .result()
        .unwrap();
        sys::cusparseDestroySpMat(a).result().unwrap();
        sys::cusparseDestroyDnVec(input).result().unwrap();
        sys::cusparseDestroyDnVec(output).result().unwrap();
    }
    assert_eq!(stream.clone_dtoh(&y).unwrap(), expected);
    println!("cuSPARSE: {rows} x {columns} with {count} entries, times a vector, equals the CPU's");
}
