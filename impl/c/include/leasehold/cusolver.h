/* cuSOLVER for Leasehold. The functions whose names end in an underscore are not for direct use. */

#ifndef LEASEHOLD_CUSOLVER_H
#define LEASEHOLD_CUSOLVER_H

#include <cusolverDn.h>
#include <leasehold/leasehold.h>
#include <leasehold/settings.h>

#ifdef __cplusplus
extern "C" {
#endif

LEASEHOLD_SETTING_(cusolverDn, DeterministicMode, int)
LEASEHOLD_SETTING_(cusolverDn, MathMode, int)
LEASEHOLD_SETTING_(cusolverDn, EmulationStrategy, int)
LEASEHOLD_SETTING_(cusolverDn, EmulationSpecialValuesSupport, int)
LEASEHOLD_SETTING_(cusolverDn, FixedPointEmulationMantissaControl, int)
LEASEHOLD_SETTING_(cusolverDn, FixedPointEmulationMaxMantissaBitCount, int)
LEASEHOLD_SETTING_(cusolverDn, FixedPointEmulationMantissaBitOffset, int)

/* Finds their functions. The anchor is not cusolverDnCreate, which a profiler may wrap. */
static inline void leasehold_cusolver_find_(void) {
    const uintptr_t anchor = (uintptr_t)cusolverDnGetStream;
    leasehold_find_cusolverDnDeterministicMode_(anchor);
    leasehold_find_cusolverDnMathMode_(anchor);
    leasehold_find_cusolverDnEmulationStrategy_(anchor);
    leasehold_find_cusolverDnEmulationSpecialValuesSupport_(anchor);
    leasehold_find_cusolverDnFixedPointEmulationMantissaControl_(anchor);
    leasehold_find_cusolverDnFixedPointEmulationMaxMantissaBitCount_(anchor);
    leasehold_find_cusolverDnFixedPointEmulationMantissaBitOffset_(anchor);
}

/* Records or restores the modes. The default bit count depends on the control. */
static inline int32_t leasehold_cusolver_modes_(void *handle, int is_new) {
    int32_t status = leasehold_cusolverDnDeterministicMode_(handle, is_new);
    if (!status) status = leasehold_cusolverDnMathMode_(handle, is_new);
    if (!status) status = leasehold_cusolverDnEmulationStrategy_(handle, is_new);
    if (!status) status = leasehold_cusolverDnEmulationSpecialValuesSupport_(handle, is_new);
    if (!status) status = leasehold_cusolverDnFixedPointEmulationMantissaControl_(handle, is_new);
    if (!status) status = leasehold_cusolverDnFixedPointEmulationMaxMantissaBitCount_(handle, is_new);
    if (!status) status = leasehold_cusolverDnFixedPointEmulationMantissaBitOffset_(handle, is_new);
    return status;
}

/* The `create` of leasehold_cusolver.
 *
 * cuSOLVER uses a workspace inside the handle for the first created stream that it sees, and knows that
 * stream by its address. A graph captured there would outlive the workspace, and a later stream at the
 * same address would share it. So each handle first sees a private stream, which gets no work. */
static inline int32_t leasehold_cusolver_create_(void **handle) {
    cusolverDnHandle_t solver = NULL;
    leasehold_stream first = NULL;
    int32_t status = CUSOLVER_STATUS_INTERNAL_ERROR;
    if (leasehold_private_stream(&first) == LEASEHOLD_OK) status = (int32_t)cusolverDnCreate(&solver);
    if (status) return status;
    status = (int32_t)cusolverDnSetStream(solver, first);
    if (status) {
        cusolverDnDestroy(solver);
        return status;
    }
    *handle = solver;
    return leasehold_cusolver_modes_(solver, 1);
}

/* The `prepare` of leasehold_cusolver. */
static inline int32_t leasehold_cusolver_prepare_(void *handle, leasehold_stream stream,
                                                  int32_t reset) {
    const int32_t status = (int32_t)cusolverDnSetStream((cusolverDnHandle_t)handle, stream);
    return status || !reset ? status : leasehold_cusolver_modes_(handle, 0);
}

/* The `destroy` of leasehold_cusolver. */
static inline int32_t leasehold_cusolver_destroy_(void *handle) {
    return (int32_t)cusolverDnDestroy((cusolverDnHandle_t)handle);
}

/* Returns the description of cuSOLVER's dense routines, whose handles are cusolverDnHandle_t. A lease
 * begins with the default deterministic, math and emulation modes. */
static inline const leasehold_library *leasehold_cusolver(void) {
    static int is_found;
    leasehold_find_once_(&is_found, leasehold_cusolver_find_);
    static const leasehold_library library = {
        sizeof(leasehold_library), "cuSOLVER", (void (*)(void))cusolverDnCreate, 0,
        leasehold_cusolver_create_, leasehold_cusolver_prepare_, leasehold_cusolver_destroy_,
        96 << 20, 2, LEASEHOLD_CREATE_STARVES, NULL, 0};
    return &library;
}

#ifdef __cplusplus
}
#endif

#endif
