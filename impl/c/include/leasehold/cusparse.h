/* cuSPARSE for Leasehold. The functions whose names end in an underscore are not for direct use. */

#ifndef LEASEHOLD_CUSPARSE_H
#define LEASEHOLD_CUSPARSE_H

#include <cusparse.h>
#include <leasehold/leasehold.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The `create` of leasehold_cusparse. */
static inline int32_t leasehold_cusparse_create_(void **handle) {
    cusparseHandle_t created = NULL;
    const int32_t status = (int32_t)cusparseCreate(&created);
    *handle = created;
    return status;
}

/* The `prepare` of leasehold_cusparse. */
static inline int32_t leasehold_cusparse_prepare_(void *handle, leasehold_stream stream,
                                                  int32_t reset) {
    const cusparseHandle_t sparse = (cusparseHandle_t)handle;
    const int32_t status = (int32_t)cusparseSetStream(sparse, stream);
    if (status || !reset) return status;
    return (int32_t)cusparseSetPointerMode(sparse, CUSPARSE_POINTER_MODE_HOST);
}

/* The `destroy` of leasehold_cusparse. */
static inline int32_t leasehold_cusparse_destroy_(void *handle) {
    return (int32_t)cusparseDestroy((cusparseHandle_t)handle);
}

/* Returns the description of cuSPARSE, whose handles are cusparseHandle_t. A lease begins in host
 * pointer mode. */
static inline const leasehold_library *leasehold_cusparse(void) {
    static const leasehold_library library = {
        sizeof(leasehold_library), "cuSPARSE", (void (*)(void))cusparseCreate, 0,
        leasehold_cusparse_create_, leasehold_cusparse_prepare_, leasehold_cusparse_destroy_,
        -1, 2, 0, NULL, 0};
    return &library;
}

#ifdef __cplusplus
}
#endif

#endif
