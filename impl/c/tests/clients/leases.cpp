// How a lease finds its pool, its context and its stream, and what it puts back.

#include "support.hpp"

CASE(a_lease_may_be_the_first_cuda_call) {
    const auto blas = leasehold::cublas(nullptr);
    const CUcontext started = current_context();
    CUcontext primary = nullptr;
    OK(cuDevicePrimaryCtxRetain(&primary, 0));
    CHECK(started == primary);
    const Product product;
    OK(product.launch(blas));
    product.check(nullptr);
}

CASE(a_new_thread_needs_no_context) {
    const Product product;
    for (const cudaStream_t stream : {cudaStream_t{}, cudaStreamPerThread, new_stream()}) {
        on_another_thread([&] {
            CHECK(!current_context());
            product.run(stream);
        });
    }
}

CASE(the_presets_of_different_files_share_a_pool) {
    const cudaStream_t stream = new_stream();
    CHECK(legacy_file_cublas()->create != leasehold_cublas()->create);
    for (const auto *library : {leasehold_cublas(), legacy_file_cublas(), per_thread_file_cublas()}) {
        CHECK(leasehold::acquire<void *>(*library, stream));
        CHECK_IS(counts_of(nullptr).created, 1);
        CHECK_IS(counts_of(library).idle, 1);
    }
}

CASE(a_variant_or_another_identity_has_its_own_pool) {
    leasehold_library variant = *leasehold_cublas(), nameless = variant;
    variant.variant = 1;
    nameless.identity = nullptr;
    for (const auto &library : {*leasehold_cublas(), variant, nameless}) {
        CHECK(leasehold::acquire<void *>(library, nullptr));
        CHECK_IS(counts_of(&library).created, 1);
    }
    CHECK_IS(counts_of(nullptr).created, 3);
}

CASE(stream_zero_means_what_it_does_in_each_file) {
    for (int round = 0; round < 2; ++round) {
        CHECK(legacy_file_stream_zero() == nullptr);
        CHECK(per_thread_file_stream_zero() == cudaStreamPerThread);
    }
    const auto blas = leasehold::cublas(nullptr);
#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
    CHECK(stream_of(blas) == cudaStreamPerThread);
#else
    CHECK(stream_of(blas) == nullptr);
#endif
}

CASE(a_stream_brings_its_context_and_release_puts_back_the_other) {
    const CUcontext first = new_context();
    const cudaStream_t stream = new_stream();
    const Product product;
    for (const CUcontext own : {new_context(), CUcontext{}}) {
        OK(cuCtxSetCurrent(nullptr));
        OK(cuCtxSetCurrent(own));
        const CUcontext before = current_context();
        for (int round = 0; round < 2; ++round) {
            auto blas = leasehold::cublas(stream);
            CHECK(current_context() == first);
            OK(product.launch(blas));
            product.check(stream);
            OK(blas.release());
            CHECK(current_context() == before);
        }
    }
}

CASE(a_built_in_stream_is_that_of_the_current_context) {
    const CUcontext contexts[] = {new_context(), new_context()};
    for (int round = 0; round < 4; ++round) {
        OK(cuCtxSetCurrent(contexts[round % 2]));
        Product().run(nullptr);
        CHECK_IS(counts_of(nullptr, contexts[round % 2]).created, 1);
    }
}

DRIVER_CASE(each_device_has_its_own_handles) {
    for (int round = 0; round < 4; ++round) {
        OK(cudaSetDevice(round % 2));
        Product().run(nullptr);
    }
    CHECK_IS(counter("live_handles"), 2);
    CHECK_IS(counter("implicit_binds"), 0);
}

DRIVER_CASE(a_lease_moves_no_thread_to_another_device) {
    OK(cudaSetDevice(0));
    const cudaStream_t on_first = new_stream();
    OK(cudaSetDevice(1));
    const cudaStream_t on_second = new_stream();
    on_another_thread([&] {
        for (int round = 0; round < 2; ++round) CHECK(leasehold::cublas(on_second));
        CHECK(!current_context());
    });
    const CUcontext second = current_context();
    OK(cudaDeviceReset());
    CHECK(leasehold::cublas(on_first));
    CHECK(current_context() == second);
}

CASE(the_threads_own_context_may_end_during_a_lease) {
    const cudaStream_t stream = new_stream();
    const CUcontext own = new_context();
    auto blas = leasehold::cublas(stream);
    on_another_thread([own] { OK(cuCtxDestroy(own)); });
    OK(blas.release());
    CHECK(leasehold::cublas(stream));
}

CASE(a_close_keeps_the_context_that_a_lease_started) {
    CHECK(leasehold::cublas(nullptr));
    CUdeviceptr memory = 0;
    OK(cuMemAlloc(&memory, 256));
    OK(leasehold_close(nullptr, -1));
    OK(cuMemFree(memory));
}

DRIVER_CASE(the_driver_is_never_asked_about_a_built_in_stream) {
    for (const uintptr_t built_in : {0, 1, 2}) {
        CHECK(leasehold::cublas(reinterpret_cast<cudaStream_t>(built_in)));
    }
    CHECK_IS(counter("cuStreamGetCtx"), 0);
    CHECK(leasehold::cublas(new_stream()));
    CHECK_IS(counter("cuStreamGetCtx"), 1);
}

CASE(nested_leases_may_end_in_any_order) {
    cudaStream_t streams[3];
    CUcontext contexts[3];
    for (int at = 0; at < 3; ++at) {
        contexts[at] = new_context();
        streams[at] = new_stream();
    }
    const CUcontext home = new_context();
    const int orders[6][3] = {{0, 1, 2}, {0, 2, 1}, {1, 0, 2}, {1, 2, 0}, {2, 0, 1}, {2, 1, 0}};
    for (const auto &order : orders) {
        leasehold::lease<cublasHandle_t> leases[3];
        for (int at = 0; at < 3; ++at) leases[at] = leasehold::cublas(streams[at]);
        for (const int ending : order) {
            OK(leases[ending].release());
            CUcontext newest = home;
            for (int at = 0; at < 3; ++at) newest = leases[at] ? contexts[at] : newest;
            CHECK(current_context() == newest);
            CHECK_IS(capture_mode() == CU_STREAM_CAPTURE_MODE_RELAXED, newest != home);
        }
    }
}

CASE(nested_leases_on_one_stream_get_different_handles) {
    const Product product;
    const auto outer = leasehold::cublas(nullptr), inner = leasehold::cublas(nullptr);
    CHECK(outer.get() != inner.get());
    product.run(nullptr);
    CHECK_IS(counts_of(nullptr).peak, 3);
}

CASE(every_lease_binds_its_stream_anew) {
    const cudaStream_t stream = new_stream(), other = new_stream();
    for (const uint32_t flags : {0, 0, +LEASEHOLD_KEEP_SETTINGS, +LEASEHOLD_KEEP_SETTINGS, 0}) {
        const auto blas = leasehold::cublas(stream, flags);
        CHECK(stream_of(blas) == stream);
        OK(cublasSetStream(blas, other));
    }
}

CASE(stream_done_frees_a_handle_for_the_next_stream) {
    for (int round = 0; round < 40; ++round) {
        const cudaStream_t stream = new_stream();
        CHECK(leasehold::cublas(stream));
        OK(leasehold_stream_done(stream));
    }
    CHECK_IS(counts_of(nullptr).created, 1);
    for (int round = 0; round < 40; ++round) CHECK(leasehold::cublas(new_stream()));
    CHECK_IS(counts_of(nullptr).created, 16);
}
