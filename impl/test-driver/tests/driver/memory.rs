//! The account of device memory: a full device, and what outlives a context.

use std::ptr::null_mut;

use cudarc::driver::{CudaContext, result};

use crate::support::*;

fn allocate(bytes: usize) -> Result<u64, i32> {
    // SAFETY: the memory is never read.
    unsafe { result::malloc_sync(bytes) }.map_err(|error| error.0 as i32)
}

#[test]
fn exactly_the_free_memory_can_be_allocated() {
    passes(|| {
        let _stream = stream();
        let (free, total) = result::mem_get_info().unwrap();
        assert_eq!((total, total - free), (80 * 1024 * MIB, 524 * MIB));
        assert_eq!(allocate(free + 1), Err(2));
        let all = allocate(free).unwrap();
        assert_eq!((free_memory(), allocate(1)), (0, Err(2)));
        assert_eq!(call!("cuMemFree_v2", all => u64; i32), 0);
        assert_eq!(free_memory(), free);
    });
}

#[test]
fn each_library_has_its_own_status_for_a_full_device() {
    passes(|| {
        let stream = stream();
        let idle = [blas(&stream), blas(&stream)];
        allocate(free_memory()).unwrap();
        let create = |name: &str| call!(name, &mut 0 => &mut usize; i32);
        assert_eq!(["cublasCreate_v2", "cusolverDnCreate"].map(create), [3, 7]);
        drop(idle);
        assert_eq!(create("cusolverDnCreate"), 0);
    });
}

#[test]
fn a_pool_keeps_its_memory_across_a_reset() {
    passes(|| {
        let _first = CudaContext::new(0).unwrap();
        let before = free_memory();
        // `CUmemPoolProps` for pinned memory on device 0.
        let mut properties = [0_u32; 22];
        properties[..4].copy_from_slice(&[1, 0, 1, 0]);
        let (mut pool, mut address) = (0, 0);
        let statuses = [
            call!("cuMemPoolCreate", &mut pool => &mut usize, properties.as_ptr() => _; i32),
            call!("cuMemPoolSetAttribute", pool => usize, 4 => u32, &u64::MAX => &u64; i32),
            call!("cuMemAllocFromPoolAsync", &mut address => &mut u64, MIB => usize,
                pool => usize, 0 => usize; i32),
            call!("cuMemFreeAsync", address => u64, 0 => usize; i32),
        ];
        assert_eq!(statuses, [0; 4]);
        reset();
        let _second = CudaContext::new(0).unwrap();
        assert_eq!(before - free_memory(), 32 * MIB);

        reset();
        // SAFETY: null leaves the thread with no context.
        unsafe { result::ctx::set_current(null_mut()) }.unwrap();
        assert_eq!(call!("cuMemPoolDestroy", pool => usize; i32), 0);
        assert_eq!(counter(c"live_contexts"), 0);
        let _third = CudaContext::new(0).unwrap();
        assert_eq!(free_memory(), before);
    });
}

#[test]
fn a_destroyed_context_frees_the_memory_of_its_live_handles() {
    passes(|| {
        let _observer = stream();
        let before = free_memory();
        let context = create_context();
        assert_eq!(call!("cublasCreate_v2", &mut 0 => &mut usize; i32), 0);
        assert_eq!(before - free_memory(), (524 + 64) * MIB);
        destroy_context(context);
        assert_eq!((free_memory(), counter(c"orphaned_handles")), (before, 1));
    });
}

#[test]
fn a_max_size_limits_a_pool_and_its_address_space() {
    passes(|| {
        let _stream = stream();
        for (max_size, reserved, status) in [(0, 160 * 1024 * MIB, 0), (64 * MIB, 128 * MIB, 2)] {
            // `CUmemPoolProps` for pinned memory on device 0.
            let mut properties = [0; 11];
            properties[..4].copy_from_slice(&[1, 1, 0, max_size]);
            let (before, mut pool) = (counter(c"pool_address_space"), 0);
            call!("cuMemPoolCreate", &mut pool => &mut usize, properties.as_ptr() => _; i32);
            assert_eq!(counter(c"pool_address_space") - before, reserved as u64);
            let allocate = |_| {
                call!("cuMemAllocFromPoolAsync", &mut 0 => &mut u64, 32 * MIB => usize,
                    pool => usize, 0 => usize; i32)
            };
            assert_eq!([(); 3].map(allocate), [0, 0, status]);
        }
    });
}
