/* cuDNN for Leasehold. The functions whose names end in an underscore are not for direct use. */

#ifndef LEASEHOLD_CUDNN_H
#define LEASEHOLD_CUDNN_H

#include <cudnn.h>
#include <leasehold/leasehold.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The `create` of leasehold_cudnn. */
static inline int32_t leasehold_cudnn_create_(void **handle) {
    cudnnHandle_t created = NULL;
    const int32_t status = (int32_t)cudnnCreate(&created);
    *handle = created;
    return status;
}

/* The `prepare` of leasehold_cudnn. */
static inline int32_t leasehold_cudnn_prepare_(void *handle, leasehold_stream stream, int32_t reset) {
    (void)reset;
    return (int32_t)cudnnSetStream((cudnnHandle_t)handle, stream);
}

/* The `destroy` of leasehold_cudnn. */
static inline int32_t leasehold_cudnn_destroy_(void *handle) {
    return (int32_t)cudnnDestroy((cudnnHandle_t)handle);
}

/* Returns the description of cuDNN, whose handles are cudnnHandle_t. A handle's only setting is its
 * stream. */
static inline const leasehold_library *leasehold_cudnn(void) {
    static const leasehold_library library = {
        sizeof(leasehold_library), "cuDNN", (void (*)(void))cudnnCreate, 0,
        leasehold_cudnn_create_, leasehold_cudnn_prepare_, leasehold_cudnn_destroy_,
        8 << 20, 2, LEASEHOLD_CARRIES_CAPTURE, NULL, 0};
    return &library;
}

#ifdef __cplusplus
}
#endif

#endif
