/* One version of cuBLAS, which aborts if it is given another's handle. With HAS_EMULATION it has two of
 * the settings that older ones lack. */

#include <stdlib.h>

static struct {
    int strategy, offset;
} the_handle;

static int check(void *handle) {
    if (handle != &the_handle) abort();
    return 0;
}

int cublasCreate_v2(void **handle) { return check(*handle = &the_handle); }
int cublasDestroy_v2(void *handle) { return check(handle); }
int cublasGetSmCountTarget(void *handle) { return check(handle); }
int cublasSetStream_v2(void *handle) { return check(handle); }
int cublasSetPointerMode_v2(void *handle) { return check(handle); }
int cublasSetMathMode(void *handle) { return check(handle); }
int cublasSetAtomicsMode(void *handle) { return check(handle); }
int cublasSetSmCountTarget(void *handle) { return check(handle); }

#ifdef HAS_EMULATION
#define SETTING(name, field)                                                                       \
    int cublasGet##name(void *handle, int *value) { return *value = the_handle.field, check(handle); } \
    int cublasSet##name(void *handle, int value) { return the_handle.field = value, check(handle); }

SETTING(EmulationStrategy, strategy)
SETTING(FixedPointEmulationMantissaBitOffset, offset)
#endif
