// The C++ contenders of the GPU benchmark, which loads this file and times it beside the others.

#include <leasehold/cublas.hpp>

#include <cstdlib>
#include <memory>

namespace {

void multiply(cublasHandle_t blas, int side, const float *a, const float *b, float *c) {
    const float one = 1, zero = 0;
    const cublasStatus_t status = cublasSgemm(blas, CUBLAS_OP_N, CUBLAS_OP_N, side, side, side, &one, a,
                                              side, b, side, &zero, c, side);
    if (status != CUBLAS_STATUS_SUCCESS) std::abort();
}

cublasHandle_t create(cudaStream_t stream) {
    cublasHandle_t blas = nullptr;
    if (cublasCreate(&blas) || cublasSetStream(blas, stream)) std::abort();
    return blas;
}

}  // namespace

extern "C" {

void look_up(cudaStream_t stream, uint32_t flags) noexcept { leasehold::cublas(stream, flags); }

void gemm_leased(cudaStream_t stream, int side, const float *a, const float *b, float *c) noexcept {
    const auto blas = leasehold::cublas(stream);
    multiply(blas, side, a, b, c);
}

void gemm_keeping_settings(cudaStream_t stream, int side, const float *a, const float *b,
                           float *c) noexcept {
    const auto blas = leasehold::cublas(stream, LEASEHOLD_KEEP_SETTINGS);
    multiply(blas, side, a, b, c);
}

// Each thread keeps to one stream.
void gemm_in_hand(cudaStream_t stream, int side, const float *a, const float *b, float *c) noexcept {
    thread_local const std::unique_ptr<cublasContext, decltype(&cublasDestroy)> blas(create(stream),
                                                                                     &cublasDestroy);
    multiply(blas.get(), side, a, b, c);
}

uint64_t trim() noexcept {
    uint64_t destroyed = 0;
    leasehold::check(leasehold_trim(nullptr, nullptr, &destroyed));
    return destroyed;
}
}
