/* The part of cuSPARSE that the C and C++ tests use. */

#ifndef TEST_DRIVER_CUSPARSE_H
#define TEST_DRIVER_CUSPARSE_H

#include <cuda_runtime_api.h>

typedef struct cusparseContext *cusparseHandle_t;
typedef enum { CUSPARSE_POINTER_MODE_HOST, CUSPARSE_POINTER_MODE_DEVICE } cusparsePointerMode_t;

TEST_DRIVER_API int cusparseCreate(cusparseHandle_t *handle);
TEST_DRIVER_API int cusparseDestroy(cusparseHandle_t handle);
TEST_DRIVER_API int cusparseGetStream(cusparseHandle_t handle, cudaStream_t *stream);
TEST_DRIVER_API int cusparseSetStream(cusparseHandle_t handle, cudaStream_t stream);
TEST_DRIVER_API int cusparseGetPointerMode(cusparseHandle_t handle, cusparsePointerMode_t *mode);
TEST_DRIVER_API int cusparseSetPointerMode(cusparseHandle_t handle, cusparsePointerMode_t mode);

#endif
