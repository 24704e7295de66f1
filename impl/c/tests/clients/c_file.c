/* A C99 client. It is compiled twice, since the meaning of stream 0 differs from file to file. */

#include <leasehold/cublas.h>

#include <stdlib.h>

#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
#define NAMED(name) per_thread_file_##name
#else
#define NAMED(name) legacy_file_##name
#endif

const leasehold_library *NAMED(cublas)(void) { return leasehold_cublas(); }

/* Returns the stream that a handle has when this file leases it for stream 0. */
cudaStream_t NAMED(stream_zero)(void) {
    leasehold_lease lease = {0};
    cudaStream_t stream = NULL;
    if (leasehold_acquire(leasehold_cublas(), 0, 0, &lease) != LEASEHOLD_OK) abort();
    if (cublasGetStream(lease.handle, &stream) != CUBLAS_STATUS_SUCCESS) abort();
    if (leasehold_release(&lease) != LEASEHOLD_OK) abort();
    return stream;
}
