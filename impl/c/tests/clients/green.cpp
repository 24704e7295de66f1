// Leases on the streams of green contexts, which share the primary context's memory.

#include "support.hpp"

#include <cstdio>

namespace {

// Calls a function of the driver that the headers of CUDA 12.3 and earlier lack.
template <class... Arguments>
int driver(const char *name, Arguments... arguments) {
    static void *const library = dlopen("libcuda.so.1", RTLD_NOW);
    const auto function = look_up<int(Arguments...)>(name, library);
    CHECK(function);
    return function(arguments...);
}

// A green context with all of device 0, and a stream of it.
struct Green {
    Green() {
        constexpr unsigned MULTIPROCESSORS = 1, WITH_DEFAULT_STREAM = 1, NON_BLOCKING = 1;
        // More room than any version's CUdevResource needs.
        uint64_t resource[64] = {};
        void *description = nullptr;
        OK(driver("cuDeviceGetDevResource", 0, resource, MULTIPROCESSORS));
        OK(driver("cuDevResourceGenerateDesc", &description, resource, 1u));
        OK(driver("cuGreenCtxCreate", &green, description, 0, WITH_DEFAULT_STREAM));
        OK(driver("cuGreenCtxStreamCreate", &stream, green, NON_BLOCKING, 0));
    }

    ~Green() {
        OK(cuStreamDestroy(stream));
        OK(leasehold_stream_done(stream));
        OK(driver("cuGreenCtxDestroy", green));
    }

    void *green = nullptr;
    cudaStream_t stream = nullptr;
};

long long free_mib() {
    size_t free_bytes = 0, total = 0;
    OK(cuCtxSynchronize());
    OK(cuMemGetInfo(&free_bytes, &total));
    return static_cast<long long>(free_bytes >> 20);
}

}  // namespace

SERIAL_CASE(green_contexts_that_come_and_go_lose_no_memory) {
    const Product product;
    const CUcontext primary = current_context();
    const auto rounds = [&](int count) {
        while (count-- > 0) {
            const Green green;
            auto blas = leasehold::cublas(green.stream);
            CHECK(stream_of(blas) == green.stream);
            OK(product.launch(blas));
            OK(blas.release());
            CHECK(current_context() == primary);
            product.check(green.stream);
        }
    };
    // The first handle, and whatever the driver keeps for green contexts.
    rounds(2);
    const long long before = free_mib();
    rounds(12);
    const long long lost = before - free_mib();
    std::printf("12 green contexts lost %lld MiB.\n", lost);
    CHECK(lost < 64);
    CHECK_IS(counts_of(leasehold_cublas(), primary).created, 1);
    OK(leasehold_close(primary, -1));
}

DRIVER_CASE(a_green_context_that_is_current_has_a_pool_only_for_built_in_streams) {
    const Product product;
    const CUcontext primary = current_context();
    const long long before = free_mib();
    for (int round = 0; round < 3; ++round) {
        const Green green;
        CUcontext own = nullptr;
        OK(driver("cuCtxFromGreenCtx", &own, green.green));
        OK(cuCtxSetCurrent(own));
        product.run(green.stream);
        CHECK(current_context() == own);
        CHECK_IS(counts_of(leasehold_cublas(), own).created, 0);
        // A built-in stream is the current context's own, so that context needs a close like any other.
        product.run(cudaStream_t());
        CHECK_IS(counts_of(leasehold_cublas(), own).created, 1);
        OK(leasehold_close(own, -1));
        OK(cuCtxSetCurrent(primary));
    }
    CHECK(counts_of(leasehold_cublas(), primary).created > 0);
    OK(leasehold_trim(primary, nullptr, nullptr));
    CHECK_IS(before - free_mib(), 0);
}
