// With MISUSE set to one of the numbers below, this must not compile. With none, each twin must.

#include <leasehold/cublas.hpp>

void use(cublasHandle_t handle);

void misuses(cudaStream_t stream) {
    auto blas = leasehold::cublas(stream);
#if MISUSE == 1
    cublasHandle_t handle = leasehold::cublas(stream);
#else
    cublasHandle_t handle = blas;
#endif
#if MISUSE == 2
    use(leasehold::cublas(stream));
#else
    use(blas);
#endif
#if MISUSE == 3
    handle = leasehold::cublas(stream, std::nothrow).get();
#else
    handle = blas.get();
#endif
#if MISUSE == 4
    auto other = blas;
#else
    auto other = std::move(blas);
#endif
#if MISUSE == 5
    blas = other;
#else
    blas = std::move(other);
#endif
    use(handle);
}

// With DANGLES set, clang must warn of each of these.
#ifdef DANGLES
cublasHandle_t by_get(cudaStream_t stream) {
    auto blas = leasehold::cublas(stream);
    return blas.get();
}

cublasHandle_t by_conversion(cudaStream_t stream) {
    auto blas = leasehold::cublas(stream);
    return static_cast<cublasHandle_t>(blas);
}

const leasehold_library *of_a_pool() {
    leasehold::pool<cublasHandle_t> pool(*leasehold_cublas());
    return pool.library();
}
#endif
