/* The part of the driver API that the C and C++ tests use, for hosts with no CUDA toolkit. */

#ifndef TEST_DRIVER_CUDA_H
#define TEST_DRIVER_CUDA_H

#include <stddef.h>

#ifdef __cplusplus
#define TEST_DRIVER_API extern "C"
#else
#define TEST_DRIVER_API
#endif

#define CUDA_VERSION 13000

enum { CUDA_SUCCESS = 0 };
typedef int CUresult;
typedef int CUdevice;
typedef unsigned long long CUdeviceptr;
typedef struct CUctx_st *CUcontext;
typedef struct CUstream_st *CUstream;
typedef struct CUgraph_st *CUgraph;
typedef struct CUgraphExec_st *CUgraphExec;
typedef enum {
    CU_STREAM_CAPTURE_MODE_GLOBAL,
    CU_STREAM_CAPTURE_MODE_THREAD_LOCAL,
    CU_STREAM_CAPTURE_MODE_RELAXED
} CUstreamCaptureMode;

#define CU_STREAM_NON_BLOCKING 1u
#define CU_STREAM_PER_THREAD ((CUstream)0x2)

#define cuCtxCreate cuCtxCreate_v4
#define cuCtxDestroy cuCtxDestroy_v2
#define cuCtxPopCurrent cuCtxPopCurrent_v2
#define cuCtxPushCurrent cuCtxPushCurrent_v2
#define cuDevicePrimaryCtxReset cuDevicePrimaryCtxReset_v2
#define cuMemAlloc cuMemAlloc_v2
#define cuMemFree cuMemFree_v2
#define cuMemGetInfo cuMemGetInfo_v2
#define cuMemcpyDtoH cuMemcpyDtoH_v2
#define cuMemcpyHtoD cuMemcpyHtoD_v2
#define cuStreamBeginCapture cuStreamBeginCapture_v2
#define cuStreamDestroy cuStreamDestroy_v2

TEST_DRIVER_API CUresult cuInit(unsigned flags);
TEST_DRIVER_API CUresult cuDeviceGet(CUdevice *device, int ordinal);
TEST_DRIVER_API CUresult cuDeviceGetCount(int *count);
TEST_DRIVER_API CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device);
TEST_DRIVER_API CUresult cuDevicePrimaryCtxReset(CUdevice device);
TEST_DRIVER_API CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active);

TEST_DRIVER_API CUresult cuCtxCreate(CUcontext *context, void *options, unsigned flags, CUdevice device);
TEST_DRIVER_API CUresult cuCtxDestroy(CUcontext context);
TEST_DRIVER_API CUresult cuCtxGetCurrent(CUcontext *context);
TEST_DRIVER_API CUresult cuCtxSetCurrent(CUcontext context);
TEST_DRIVER_API CUresult cuCtxPushCurrent(CUcontext context);
TEST_DRIVER_API CUresult cuCtxPopCurrent(CUcontext *context);
TEST_DRIVER_API CUresult cuCtxGetDevice(CUdevice *device);
TEST_DRIVER_API CUresult cuCtxSynchronize(void);

TEST_DRIVER_API CUresult cuMemAlloc(CUdeviceptr *memory, size_t bytes);
TEST_DRIVER_API CUresult cuMemFree(CUdeviceptr memory);
TEST_DRIVER_API CUresult cuMemGetInfo(size_t *free_bytes, size_t *total_bytes);
TEST_DRIVER_API CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t bytes);
TEST_DRIVER_API CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t bytes);

TEST_DRIVER_API CUresult cuStreamCreate(CUstream *stream, unsigned flags);
TEST_DRIVER_API CUresult cuStreamDestroy(CUstream stream);
TEST_DRIVER_API CUresult cuStreamSynchronize(CUstream stream);

TEST_DRIVER_API CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode);
TEST_DRIVER_API CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode);
TEST_DRIVER_API CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph);
TEST_DRIVER_API CUresult cuGraphInstantiateWithFlags(CUgraphExec *instance, CUgraph graph,
                                                     unsigned long long flags);
TEST_DRIVER_API CUresult cuGraphLaunch(CUgraphExec instance, CUstream stream);
TEST_DRIVER_API CUresult cuGraphDestroy(CUgraph graph);
TEST_DRIVER_API CUresult cuGraphExecDestroy(CUgraphExec instance);

#endif
