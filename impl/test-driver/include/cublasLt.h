/* The part of cuBLASLt that the C and C++ tests use. */

#ifndef TEST_DRIVER_CUBLASLT_H
#define TEST_DRIVER_CUBLASLT_H

#include <cuda_runtime_api.h>

typedef struct cublasLtContext *cublasLtHandle_t;

TEST_DRIVER_API int cublasLtCreate(cublasLtHandle_t *handle);
TEST_DRIVER_API int cublasLtDestroy(cublasLtHandle_t handle);

#endif
