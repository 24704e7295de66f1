// The settings that a cuBLAS lease begins with.

#include "restored.hpp"

#include <leasehold/cublaslt.hpp>

namespace {

cublasMath_t math_mode_of(cublasHandle_t blas) {
    cublasMath_t mode = CUBLAS_DEFAULT_MATH;
    OK(cublasGetMathMode(blas, &mode));
    return mode;
}

int32_t turn_on_tf32(void *handle, void *calls) {
    ++*static_cast<int *>(calls);
    return cublasSetMathMode(static_cast<cublasHandle_t>(handle), CUBLAS_TF32_TENSOR_OP_MATH);
}

}  // namespace

CASE(cublas_settings_are_restored) {
#if CUBLAS_VERSION >= 130100
    // A static link has a setting's functions only if the program names one, as one that changes it would.
    CHECK(cublasSetFixedPointEmulationMantissaBitOffset(nullptr, 0) != CUBLAS_STATUS_SUCCESS);
    for (const Setting *setting = cublas_settings; setting->name; ++setting) CHECK(setting->set);
#endif
    are_restored(leasehold_cublas(), cublas_settings);
}

CASE(a_preset_with_another_create_spoils_no_default) {
    leasehold_library own = *leasehold_cublas();
    own.create = [](void **handle) -> int32_t {
        return cublasCreate(reinterpret_cast<cublasHandle_t *>(handle));
    };
    void *fresh = nullptr;
    OK(cudaFree(nullptr));
    OK(own.create(&fresh));
    for (int round = 0; round < 2; ++round) {
        const auto lease = leasehold::acquire<void *>(own, nullptr);
        CHECK(values_of(lease, cublas_settings) == values_of(fresh, cublas_settings));
    }
}

DRIVER_CASE(cublas_forgets_the_callers_memory) {
    const auto workspace_of = look_up<void *(void *)>("test_driver_workspace");
    const auto get = look_up<int(void *, void **)>("cublasGetFixedPointEmulationMantissaBitCountPointer");
    const auto set = look_up<int(void *, void *)>("cublasSetFixedPointEmulationMantissaBitCountPointer");
    void *memory = nullptr, *pointer = nullptr;
    OK(cudaMalloc(&memory, 1 << 20));
    for (int round = 0; round < 2; ++round) {
        const auto blas = leasehold::cublas(nullptr);
        OK(get(blas.get(), &pointer));
        CHECK(!pointer && !workspace_of(blas.get()));
        OK(set(blas.get(), memory));
        OK(cublasSetWorkspace(blas, memory, 1 << 20));
    }
}

CASE(a_setup_holds_for_every_lease_and_outlasts_a_close) {
    static int calls = 0;
    leasehold_config config = config_with(LEASEHOLD_POOLED);
    config.setup = turn_on_tf32;
    config.data = &calls;
    OK(leasehold_set_default(leasehold_cublas(), &config));
    for (int round = 0; round < 4; ++round) {
        if (round == 2) OK(leasehold_close(nullptr, -1));
        const auto blas = leasehold::cublas(nullptr);
        CHECK_IS(math_mode_of(blas), CUBLAS_TF32_TENSOR_OP_MATH);
        OK(cublasSetMathMode(blas, CUBLAS_DEFAULT_MATH));
    }
    CHECK_IS(calls, 4);
    // Only the first of these follows a lease that may have changed something.
    for (int round = 0; round < 10; ++round) {
        const auto blas = leasehold::cublas(nullptr, LEASEHOLD_KEEP_SETTINGS);
        CHECK_IS(math_mode_of(blas), CUBLAS_TF32_TENSOR_OP_MATH);
    }
    CHECK_IS(calls, 5);
}

DRIVER_CASE(no_lease_begins_with_a_workspace_that_a_setup_has_set) {
    leasehold_config config = config_with(LEASEHOLD_SHARED);
    OK(cudaMalloc(&config.data, 1 << 20));
    config.setup = [](void *handle, void *memory) -> int32_t {
        OK(cublasSetMathMode(static_cast<cublasHandle_t>(handle), CUBLAS_TF32_TENSOR_OP_MATH));
        return cublasSetWorkspace(static_cast<cublasHandle_t>(handle), memory, 1 << 20);
    };
    OK(leasehold_set_default(leasehold_cublas(), &config));
    for (const cudaStream_t stream : {new_stream(), new_stream()}) {
        for (const uint32_t flags : std::vector<uint32_t>{LEASEHOLD_KEEP_SETTINGS, 0, 0}) {
            const auto blas = leasehold::cublas(stream, flags);
            CHECK(!look_up<void *(void *)>("test_driver_workspace")(blas.get()));
            CHECK_IS(math_mode_of(blas), CUBLAS_TF32_TENSOR_OP_MATH);
            CHECK(stream_of(blas) == stream);
        }
    }
}

CASE(a_failed_setup_fails_the_lease_and_loses_no_handle) {
    static int32_t outcome = 7;
    leasehold_config config = config_with(LEASEHOLD_POOLED);
    config.setup = [](void *, void *) { return outcome; };
    OK(leasehold_configure(nullptr, leasehold_cublas(), &config));
    CHECK_IS(leasehold::cublas(nullptr, std::nothrow).status(), LEASEHOLD_VENDOR);
    int32_t vendor_status = 0;
    leasehold_last_error(&vendor_status);
    CHECK(vendor_status == 7 && message_has("cuBLAS") && message_has("setup"));
    CHECK_IS(capture_mode(), CU_STREAM_CAPTURE_MODE_GLOBAL);
    CHECK_IS(counts_of(leasehold_cublas()).last_status, LEASEHOLD_VENDOR);
    outcome = 0;
    Product().run(nullptr);
    CHECK_IS(counts_of(nullptr).created, 1);
}

CASE(cublaslt_has_its_own_pool) {
    const auto light = leasehold::cublaslt(nullptr);
    CHECK(light.get());
    CHECK_IS(counts_of(leasehold_cublaslt()).leased, 1);
    CHECK_IS(counts_of(leasehold_cublas()).created, 0);
}
