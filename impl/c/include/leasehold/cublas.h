/* cuBLAS for Leasehold. The functions whose names end in an underscore are not for direct use. */

#ifndef LEASEHOLD_CUBLAS_H
#define LEASEHOLD_CUBLAS_H

#include <cublas_v2.h>
#include <leasehold/leasehold.h>
#include <leasehold/settings.h>

#ifdef __cplusplus
extern "C" {
#endif

/* cuBLAS 13 always has these two and overloads them, and nvcc refuses a weak reference to an overload. */
#if CUBLAS_VER_MAJOR >= 13
static inline int leasehold_cublasGetEmulationStrategy_(void *handle, int *value) {
    cublasEmulationStrategy_t strategy = CUBLAS_EMULATION_STRATEGY_DEFAULT;
    const int status = (int)cublasGetEmulationStrategy((cublasHandle_t)handle, &strategy);
    *value = (int)strategy;
    return status;
}
static inline int leasehold_cublasSetEmulationStrategy_(void *handle, int value) {
    return (int)cublasSetEmulationStrategy((cublasHandle_t)handle, (cublasEmulationStrategy_t)value);
}
LEASEHOLD_RESTORER_(cublas, EmulationStrategy, int, leasehold_cublasGetEmulationStrategy_,
                    leasehold_cublasSetEmulationStrategy_)
#else
LEASEHOLD_SETTING_(cublas, EmulationStrategy, int)
#endif
LEASEHOLD_SETTING_(cublas, EmulationSpecialValuesSupport, int)
LEASEHOLD_SETTING_(cublas, FixedPointEmulationMantissaControl, int)
LEASEHOLD_SETTING_(cublas, FixedPointEmulationMaxMantissaBitCount, int)
LEASEHOLD_SETTING_(cublas, FixedPointEmulationMantissaBitOffset, int)
LEASEHOLD_SETTING_(cublas, FixedPointEmulationMantissaBitCountPointer, uintptr_t)

/* Finds their functions. The anchor is not cublasCreate, which a profiler may wrap. */
static inline void leasehold_cublas_find_(void) {
    const uintptr_t anchor = (uintptr_t)cublasGetSmCountTarget;
#if CUBLAS_VER_MAJOR < 13
    leasehold_find_cublasEmulationStrategy_(anchor);
#endif
    leasehold_find_cublasEmulationSpecialValuesSupport_(anchor);
    leasehold_find_cublasFixedPointEmulationMantissaControl_(anchor);
    leasehold_find_cublasFixedPointEmulationMaxMantissaBitCount_(anchor);
    leasehold_find_cublasFixedPointEmulationMantissaBitOffset_(anchor);
    leasehold_find_cublasFixedPointEmulationMantissaBitCountPointer_(anchor);
}

/* Records or restores the emulation settings. The default bit count depends on the control. */
static inline int32_t leasehold_cublas_emulation_(void *handle, int is_new) {
    int32_t status = leasehold_cublasEmulationStrategy_(handle, is_new);
    if (!status) status = leasehold_cublasEmulationSpecialValuesSupport_(handle, is_new);
    if (!status) status = leasehold_cublasFixedPointEmulationMantissaControl_(handle, is_new);
    if (!status) status = leasehold_cublasFixedPointEmulationMaxMantissaBitCount_(handle, is_new);
    if (!status) status = leasehold_cublasFixedPointEmulationMantissaBitOffset_(handle, is_new);
    if (!status) status = leasehold_cublasFixedPointEmulationMantissaBitCountPointer_(handle, is_new);
    return status;
}

/* The `create` of leasehold_cublas. */
static inline int32_t leasehold_cublas_create_(void **handle) {
    cublasHandle_t blas = NULL;
    const int32_t status = (int32_t)cublasCreate(&blas);
    *handle = blas;
    return status ? status : leasehold_cublas_emulation_(blas, 1);
}

/* The `prepare` of leasehold_cublas. Setting the stream also discards a workspace that was set. */
static inline int32_t leasehold_cublas_prepare_(void *handle, leasehold_stream stream, int32_t reset) {
    const cublasHandle_t blas = (cublasHandle_t)handle;
    int32_t status = (int32_t)cublasSetStream(blas, stream);
    if (status || !reset) return status;
    status = (int32_t)cublasSetPointerMode(blas, CUBLAS_POINTER_MODE_HOST);
    if (!status) status = (int32_t)cublasSetMathMode(blas, CUBLAS_DEFAULT_MATH);
    if (!status) status = (int32_t)cublasSetAtomicsMode(blas, CUBLAS_ATOMICS_NOT_ALLOWED);
    if (!status) status = (int32_t)cublasSetSmCountTarget(blas, 0);
    return status ? status : leasehold_cublas_emulation_(handle, 0);
}

/* The `destroy` of leasehold_cublas. */
static inline int32_t leasehold_cublas_destroy_(void *handle) {
    return (int32_t)cublasDestroy((cublasHandle_t)handle);
}

/* Returns the description of cuBLAS, whose handles are cublasHandle_t. A lease begins with the default
 * workspace, pointer mode, math mode, atomics mode, SM count target and emulation settings. */
static inline const leasehold_library *leasehold_cublas(void) {
    static int is_found;
    leasehold_find_once_(&is_found, leasehold_cublas_find_);
    static const leasehold_library library = {
        sizeof(leasehold_library), "cuBLAS", (void (*)(void))cublasCreate, 0,
        leasehold_cublas_create_, leasehold_cublas_prepare_, leasehold_cublas_destroy_,
        64 << 20, 2, LEASEHOLD_CREATE_STARVES, NULL, 0};
    return &library;
}

#ifdef __cplusplus
}
#endif

#endif
