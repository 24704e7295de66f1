// Policies, warm-ups, trims and failed creates.

#include "support.hpp"

namespace {

void configure(const leasehold_config &config) {
    OK(leasehold_configure(nullptr, leasehold_cublas(), &config));
}

leasehold_status try_to_lease(uint32_t flags, int64_t timeout_ms) {
    leasehold_lease lease{};
    const auto status = leasehold_acquire_within(leasehold_cublas(), nullptr, flags, timeout_ms, &lease);
    OK(leasehold_release(&lease));
    return status;
}

}  // namespace

CASE(a_handle_per_thread_ends_with_its_thread) {
    configure(config_with(LEASEHOLD_PER_THREAD));
    const Product product;
    for (int round = 1; round <= 3; ++round) {
        on_another_thread([&] {
            product.run(new_stream());
            product.run(new_stream());
        });
        CHECK_IS(counts_of(nullptr).created, round);
        CHECK_IS(counts_of(nullptr).destroyed, round);
    }
    const auto blas = leasehold::cublas(nullptr);
    CHECK_IS(try_to_lease(0, -1), LEASEHOLD_WOULD_DEADLOCK);
}

CASE(threads_take_turns_on_a_shared_handle) {
    configure(config_with(LEASEHOLD_SHARED));
    std::thread waiter;
    {
        const Holder holder(leasehold_cublas());
        CHECK_IS(try_to_lease(LEASEHOLD_NO_WAIT, -1), LEASEHOLD_EXHAUSTED);
        CHECK_IS(counts_of(nullptr).waits, 0);
        CHECK_IS(try_to_lease(0, 20), LEASEHOLD_EXHAUSTED);
        const uint64_t waits = counts_of(nullptr).waits;
        waiter = std::thread([] { OK(try_to_lease(0, -1)); });
        wait_until([&] { return counts_of(nullptr).waits > waits; });
    }
    waiter.join();
    CHECK_IS(counts_of(nullptr).created, 1);
    CHECK(counts_of(nullptr).wait_ns > 0);
    const leasehold_config other = config_with(LEASEHOLD_PER_THREAD);
    CHECK_IS(leasehold_configure(nullptr, leasehold_cublas(), &other), LEASEHOLD_POLICY_FIXED);
}

CASE(keep_and_cap_limit_a_pool) {
    leasehold_config config = config_with(LEASEHOLD_POOLED);
    config.keep = 2;
    config.cap = 3;
    configure(config);
    for (int round = 0; round < 4; ++round) CHECK(leasehold::cublas(new_stream()));
    CHECK_IS(counts_of(nullptr).created, 2);
    CHECK(counts_of(nullptr).rebinds >= 2);
    leasehold::lease<cublasHandle_t> held[3];
    for (auto &lease : held) lease = leasehold::cublas(nullptr, LEASEHOLD_NO_WAIT);
    CHECK_IS(try_to_lease(LEASEHOLD_NO_WAIT, -1), LEASEHOLD_EXHAUSTED);
    CHECK_IS(try_to_lease(0, -1), LEASEHOLD_WOULD_DEADLOCK);
    CHECK_IS(leasehold_warm_up(leasehold_cublas(), nullptr, 4), LEASEHOLD_BEYOND_CAP);
}

CASE(a_reserve_makes_streams_share) {
    leasehold_config config = config_with(LEASEHOLD_POOLED);
    config.reserve = INT64_MAX;
    configure(config);
    for (int round = 0; round < 2; ++round) CHECK(leasehold::cublas(new_stream()));
    CHECK_IS(counts_of(nullptr).created, 1);
}

CASE(a_warm_up_fills_a_pool_and_a_trim_empties_it) {
    leasehold_library variant = *leasehold_cublas();
    variant.variant = 1;
    OK(leasehold_warm_up(leasehold_cublas(), nullptr, 3));
    OK(leasehold_warm_up(&variant, nullptr, 1));
    CHECK_IS(capture_mode(), CU_STREAM_CAPTURE_MODE_GLOBAL);
    const auto blas = leasehold::cublas(nullptr);
    CHECK_IS(counts_of(nullptr).created, 4);
    uint64_t destroyed = 0;
    OK(leasehold_trim(nullptr, leasehold_cublas(), &destroyed));
    CHECK_IS(destroyed, 2);
    OK(leasehold_trim(nullptr, nullptr, &destroyed));
    CHECK_IS(destroyed, 1);
}

DRIVER_CASE(a_lack_of_memory_is_named_and_reaches_the_hook) {
    static void *ballast = nullptr;
    static bool may_free = false;
    size_t free_bytes = 0, total = 0;
    leasehold_config config = config_with(LEASEHOLD_POOLED);
    config.on_out_of_memory = [](leasehold_context context, void *) -> int32_t {
        CHECK(context == current_context());
        return may_free && cudaFree(ballast) == cudaSuccess;
    };
    configure(config);
    OK(look_up<int(size_t *, size_t *)>("cuMemGetInfo_v2")(&free_bytes, &total));
    OK(cudaMalloc(&ballast, free_bytes - (16 << 20)));
    CHECK_IS(try_to_lease(0, -1), LEASEHOLD_OUT_OF_MEMORY);
    int32_t vendor_status = 0;
    leasehold_last_error(&vendor_status);
    CHECK_IS(vendor_status, CUBLAS_STATUS_ALLOC_FAILED);
    may_free = true;
    OK(try_to_lease(0, -1));
}

DRIVER_CASE(a_failed_lease_puts_back_the_threads_context) {
    const cudaStream_t stream = new_stream();
    const CUcontext own = new_context();
    for (const char *function : {"cublasCreate", "cublasSetStream", "cuStreamGetCtx"}) {
        fail_next(function, 1, 1);
        CHECK_IS(leasehold::cublas(stream, std::nothrow).status(), LEASEHOLD_VENDOR);
        CHECK(current_context() == own);
        CHECK_IS(capture_mode(), CU_STREAM_CAPTURE_MODE_GLOBAL);
    }
    CHECK(leasehold::cublas(stream));
    CHECK_IS(counter("live_handles"), 1);
}

DRIVER_CASE(a_host_with_no_device_is_told_so) {
    fail_next("cuInit", 100, 100);
    CHECK_IS(try_to_lease(0, -1), LEASEHOLD_NO_DEVICE);
}
