/* The part of cuSOLVER that the C and C++ tests use. */

#ifndef TEST_DRIVER_CUSOLVERDN_H
#define TEST_DRIVER_CUSOLVERDN_H

#include <cuda_runtime_api.h>

typedef struct cusolverDnContext *cusolverDnHandle_t;
enum { CUSOLVER_STATUS_INTERNAL_ERROR = 7 };

TEST_DRIVER_API int cusolverDnCreate(cusolverDnHandle_t *handle);
TEST_DRIVER_API int cusolverDnDestroy(cusolverDnHandle_t handle);
TEST_DRIVER_API int cusolverDnGetStream(cusolverDnHandle_t handle, cudaStream_t *stream);
TEST_DRIVER_API int cusolverDnSetStream(cusolverDnHandle_t handle, cudaStream_t stream);

#endif
