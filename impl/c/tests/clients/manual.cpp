// The C++ of docs/c.md, word for word. headers.sh checks that.

#include "support.hpp"

#include <mutex>

extern "C" int scale(cudaStream_t stream, int n, double by, double *x);

namespace {

namespace before {
// Before
cublasHandle_t blas_handle(cudaStream_t stream) {
    thread_local cublasHandle_t handle = nullptr;
    if (!handle) cublasCreate(&handle);
    cublasSetStream(handle, stream);
    return handle;
}

// Before
struct Model {
    cublasHandle_t blas;
    Model() { cublasCreate(&blas); }
    ~Model() { cublasDestroy(blas); }
    cublasStatus_t scale(cudaStream_t stream, int n, double by, double *x) {
        cublasSetStream(blas, stream);
        return cublasDscal(blas, n, &by, x, 1);
    }
};

#define __HIP_PLATFORM_AMD__
cublasStatus_t scale(cudaStream_t stream, int n, double by, double *x) {
#if defined(_WIN32) || defined(__HIP_PLATFORM_AMD__)   // Before
    static std::mutex mutex;
    static cublasHandle_t blas = nullptr;
    std::lock_guard<std::mutex> lock(mutex);
    if (!blas) cublasCreate(&blas);
    cublasSetStream(blas, stream);
#else                                                  // After
    auto blas = leasehold::cublas(stream);
#endif
    return cublasDscal(blas, n, &by, x, 1);
}
#undef __HIP_PLATFORM_AMD__
}  // namespace before

namespace after {
// After
cublasHandle_t blas_handle(cudaStream_t stream) {
    thread_local auto blas = leasehold::cublas(stream, LEASEHOLD_OWNED);
    cublasSetStream(blas, stream);
    return blas.get();
}

// After
struct Model {
    leasehold::pool<cublasHandle_t> pool{*leasehold_cublas()};
    cublasStatus_t scale(cudaStream_t stream, int n, double by, double *x) {
        auto blas = pool.acquire(stream);
        return cublasDscal(blas, n, &by, x, 1);
    }
};

cublasStatus_t scale(cudaStream_t stream, int n, double by, double *x) {
#if defined(_WIN32) || defined(__HIP_PLATFORM_AMD__)   // Before
    static std::mutex mutex;
    static cublasHandle_t blas = nullptr;
    std::lock_guard<std::mutex> lock(mutex);
    if (!blas) cublasCreate(&blas);
    cublasSetStream(blas, stream);
#else                                                  // After
    auto blas = leasehold::cublas(stream);
#endif
    return cublasDscal(blas, n, &by, x, 1);
}

void use_tf32_on_four_handles(const leasehold_library *library) {
    leasehold_config config{};
    config.size = sizeof config;
    config.cap = 4;
    config.setup = [](void *handle, void *) -> int32_t {
        return cublasSetMathMode(static_cast<cublasHandle_t>(handle), CUBLAS_TF32_TENSOR_OP_MATH);
    };
    leasehold::check(leasehold_set_default(library, &config));
}
}  // namespace after

// Has three threads in turn double a number with `scale`.
template <class Scale>
void doubles(Scale scale) {
    const cudaStream_t stream = new_stream();
    double value = 1;
    void *x = nullptr;
    OK(cudaMalloc(&x, sizeof value));
    OK(cudaMemcpy(x, &value, sizeof value, cudaMemcpyHostToDevice));
    OK(cudaDeviceSynchronize());
    for (int round = 0; round < 3; ++round) {
        on_another_thread([&] {
            OK(cudaFree(nullptr));
            OK(scale(stream, 1, 2, static_cast<double *>(x)));
        });
    }
    OK(cudaStreamSynchronize(stream));
    OK(cudaMemcpy(&value, x, sizeof value, cudaMemcpyDeviceToHost));
    CHECK(value == 8);
}

template <class Model>
void each_shape_doubles(cublasHandle_t (*getter)(cudaStream_t), decltype(&after::scale) global) {
    doubles([&](cudaStream_t stream, int n, double by, double *x) {
        const cublasHandle_t handle = getter(stream);
        CHECK(getter(stream) == handle);
        return cublasDscal(handle, n, &by, x, 1);
    });
    Model model;
    doubles([&](cudaStream_t stream, int n, double by, double *x) { return model.scale(stream, n, by, x); });
    doubles(global);
}

}  // namespace

CASE(the_manuals_old_code_runs_without_leasehold) {
    each_shape_doubles<before::Model>(before::blas_handle, before::scale);
    CHECK_IS(counts_of(nullptr).created, 0);
}

CASE(the_manuals_new_code_runs_on_one_handle) {
    each_shape_doubles<after::Model>(after::blas_handle, after::scale);
    CHECK_IS(counts_of(leasehold_cublas()).created, 1);
    CHECK_IS(counts_of(nullptr).idle, 1);
}

CASE(the_manuals_c_and_settings_work) {
    doubles(scale);
    after::use_tf32_on_four_handles(leasehold_cublas());
    const auto blas = leasehold::cublas(nullptr);
    cublasMath_t mode = CUBLAS_DEFAULT_MATH;
    OK(cublasGetMathMode(blas, &mode));
    CHECK_IS(mode, CUBLAS_TF32_TENSOR_OP_MATH);
    CHECK_IS(leasehold_warm_up(leasehold_cublas(), nullptr, 5), LEASEHOLD_BEYOND_CAP);
}
