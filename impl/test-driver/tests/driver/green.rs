//! Green contexts, and what they share with the primary one.

use crate::support::*;

/// A green context, and a stream of it.
fn green() -> (usize, usize) {
    let (mut green, mut stream) = (0, 0);
    let statuses = [
        call!("cuGreenCtxCreate", &mut green => &mut usize, 1 => usize, 0 => i32, 1 => u32; i32),
        call!("cuGreenCtxStreamCreate", &mut stream => &mut usize, green => usize, 1 => u32, 0 => i32; i32),
    ];
    assert_eq!(statuses, [0; 2]);
    (green, stream)
}

#[test]
fn its_stream_names_the_primary_context_and_takes_its_handles() {
    passes(|| {
        let ((own, blas, mut squares), (green, stream)) = (setup(), green());
        let primary = own.context().cu_ctx().addr();
        for (stream, expected) in [(stream, green), (own.cu_stream().addr(), 0)] {
            let (mut context, mut green) = (9, 9);
            call!("cuStreamGetCtx_v2", stream => usize, &mut context => &mut usize,
                &mut green => &mut usize; i32);
            assert_eq!((context, green), (primary, expected));
        }
        call!("cublasSetStream_v2", *blas.handle() => _, stream => usize; i32);
        squares.run(&blas).unwrap();
        assert_eq!(squares.total(), 25.0);
    });
}

#[test]
fn the_memory_of_its_handle_outlives_it() {
    passes(|| {
        let _primary = stream();
        let (before, (green, _)) = (free_memory(), green());
        call!("cuCtxPushCurrent_v2", green => usize; i32);
        assert_eq!(call!("cublasCreate_v2", &mut 0 => &mut usize; i32), 0);
        call!("cuCtxPopCurrent_v2", 0 => usize; i32);
        assert_eq!(call!("cuGreenCtxDestroy", green => usize; i32), 0);
        assert_eq!(before - free_memory(), 64 * MIB);
    });
}
