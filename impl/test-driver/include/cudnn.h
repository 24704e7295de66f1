/* The part of cuDNN that the C and C++ tests use. */

#ifndef TEST_DRIVER_CUDNN_H
#define TEST_DRIVER_CUDNN_H

#include <cuda_runtime_api.h>

typedef struct cudnnContext *cudnnHandle_t;

TEST_DRIVER_API int cudnnCreate(cudnnHandle_t *handle);
TEST_DRIVER_API int cudnnDestroy(cudnnHandle_t handle);
TEST_DRIVER_API int cudnnGetStream(cudnnHandle_t handle, cudaStream_t *stream);
TEST_DRIVER_API int cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream);

#endif
