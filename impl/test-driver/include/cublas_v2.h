/* The part of cuBLAS that the C and C++ tests use. */

#ifndef TEST_DRIVER_CUBLAS_V2_H
#define TEST_DRIVER_CUBLAS_V2_H

#include <cuda_runtime_api.h>

#ifndef CUBLAS_VER_MAJOR
#define CUBLAS_VER_MAJOR 13
#endif

typedef struct cublasContext *cublasHandle_t;
typedef enum { CUBLAS_STATUS_SUCCESS, CUBLAS_STATUS_ALLOC_FAILED = 3 } cublasStatus_t;
typedef enum { CUBLAS_OP_N, CUBLAS_OP_T } cublasOperation_t;
typedef enum { CUBLAS_POINTER_MODE_HOST, CUBLAS_POINTER_MODE_DEVICE } cublasPointerMode_t;
typedef enum { CUBLAS_DEFAULT_MATH, CUBLAS_TF32_TENSOR_OP_MATH = 3 } cublasMath_t;
typedef enum { CUBLAS_ATOMICS_NOT_ALLOWED, CUBLAS_ATOMICS_ALLOWED } cublasAtomicsMode_t;
typedef enum { CUBLAS_EMULATION_STRATEGY_DEFAULT, CUBLAS_EMULATION_STRATEGY_EAGER = 2 } cublasEmulationStrategy_t;

#define cublasCreate cublasCreate_v2
#define cublasDestroy cublasDestroy_v2
#define cublasGetPointerMode cublasGetPointerMode_v2
#define cublasSetPointerMode cublasSetPointerMode_v2
#define cublasGetStream cublasGetStream_v2
#define cublasSetStream cublasSetStream_v2
#define cublasSetWorkspace cublasSetWorkspace_v2
#define cublasSgemm cublasSgemm_v2
#define cublasDaxpy cublasDaxpy_v2
#define cublasDdot cublasDdot_v2
#define cublasDgemv cublasDgemv_v2
#define cublasDscal cublasDscal_v2

/* Declares the getter and the setter of one setting. */
#define TEST_DRIVER_SETTING(getter, setter, type)                                                  \
    TEST_DRIVER_API cublasStatus_t getter(cublasHandle_t handle, type *value);                     \
    TEST_DRIVER_API cublasStatus_t setter(cublasHandle_t handle, type value);

TEST_DRIVER_API cublasStatus_t cublasCreate(cublasHandle_t *handle);
TEST_DRIVER_API cublasStatus_t cublasDestroy(cublasHandle_t handle);
TEST_DRIVER_API cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void *memory, size_t bytes);
TEST_DRIVER_SETTING(cublasGetStream, cublasSetStream, cudaStream_t)
TEST_DRIVER_SETTING(cublasGetPointerMode, cublasSetPointerMode, cublasPointerMode_t)
TEST_DRIVER_SETTING(cublasGetMathMode, cublasSetMathMode, cublasMath_t)
TEST_DRIVER_SETTING(cublasGetAtomicsMode, cublasSetAtomicsMode, cublasAtomicsMode_t)
TEST_DRIVER_SETTING(cublasGetSmCountTarget, cublasSetSmCountTarget, int)
TEST_DRIVER_SETTING(cublasGetEmulationStrategy, cublasSetEmulationStrategy, cublasEmulationStrategy_t)

TEST_DRIVER_API cublasStatus_t cublasSgemm(cublasHandle_t handle, cublasOperation_t op_a,
                                           cublasOperation_t op_b, int m, int n, int k,
                                           const float *alpha, const float *a, int lda, const float *b,
                                           int ldb, const float *beta, float *c, int ldc);
TEST_DRIVER_API cublasStatus_t cublasDgemv(cublasHandle_t handle, cublasOperation_t op, int m, int n,
                                           const double *alpha, const double *a, int lda,
                                           const double *x, int incx, const double *beta, double *y,
                                           int incy);
TEST_DRIVER_API cublasStatus_t cublasDdot(cublasHandle_t handle, int n, const double *x, int incx,
                                          const double *y, int incy, double *result);
TEST_DRIVER_API cublasStatus_t cublasDaxpy(cublasHandle_t handle, int n, const double *alpha,
                                           const double *x, int incx, double *y, int incy);
TEST_DRIVER_API cublasStatus_t cublasDscal(cublasHandle_t handle, int n, const double *alpha, double *x,
                                           int incx);

#endif
