/* cuBLASLt for Leasehold. The functions whose names end in an underscore are not for direct use. */

#ifndef LEASEHOLD_CUBLASLT_H
#define LEASEHOLD_CUBLASLT_H

#include <cublasLt.h>
#include <leasehold/leasehold.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The `create` of leasehold_cublaslt. */
static inline int32_t leasehold_cublaslt_create_(void **handle) {
    cublasLtHandle_t created = NULL;
    const int32_t status = (int32_t)cublasLtCreate(&created);
    *handle = created;
    return status;
}

/* The `prepare` of leasehold_cublaslt, which has nothing to do. */
static inline int32_t leasehold_cublaslt_prepare_(void *handle, leasehold_stream stream,
                                                  int32_t reset) {
    (void)handle, (void)stream, (void)reset;
    return 0;
}

/* The `destroy` of leasehold_cublaslt. */
static inline int32_t leasehold_cublaslt_destroy_(void *handle) {
    return (int32_t)cublasLtDestroy((cublasLtHandle_t)handle);
}

/* Returns the description of cuBLASLt, whose handles are cublasLtHandle_t. A handle has no settings:
 * each matmul takes its stream and workspace as arguments. */
static inline const leasehold_library *leasehold_cublaslt(void) {
    static const leasehold_library library = {
        sizeof(leasehold_library), "cuBLASLt", (void (*)(void))cublasLtCreate, 0,
        leasehold_cublaslt_create_, leasehold_cublaslt_prepare_, leasehold_cublaslt_destroy_,
        -1, 2, 0, NULL, 0};
    return &library;
}

#ifdef __cplusplus
}
#endif

#endif
