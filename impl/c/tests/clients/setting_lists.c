/* The integer settings of each library, and another value than its default for each. The list is made
 * apart from the presets' own, and includes no vendor's header. */

#include "setting.h"

#include <stddef.h>

#define CUBLAS(EACH)                                                                               \
    EACH(cublas, PointerMode_v2, 1)                                                                \
    EACH(cublas, MathMode, 3)                                                                      \
    EACH(cublas, AtomicsMode, 1)                                                                   \
    EACH(cublas, SmCountTarget, 7)                                                                 \
    EMULATION(EACH, cublas)

#define CUSOLVER(EACH)                                                                             \
    EACH(cusolverDn, DeterministicMode, 2)                                                         \
    EACH(cusolverDn, MathMode, 2)                                                                  \
    EMULATION(EACH, cusolverDn)

#define CUSPARSE(EACH) EACH(cusparse, PointerMode, 1)

#define EMULATION(EACH, prefix)                                                                    \
    EACH(prefix, EmulationStrategy, 2)                                                             \
    EACH(prefix, EmulationSpecialValuesSupport, 1)                                                 \
    EACH(prefix, FixedPointEmulationMantissaControl, 1)                                            \
    EACH(prefix, FixedPointEmulationMaxMantissaBitCount, 40)                                       \
    EACH(prefix, FixedPointEmulationMantissaBitOffset, 3)

#define DECLARE(prefix, name, changed)                                                             \
    __attribute__((weak)) int prefix##Get##name(void *, int *), prefix##Set##name(void *, int);
#define LIST(prefix, name, changed) {#name, prefix##Get##name, prefix##Set##name, changed},

CUBLAS(DECLARE) CUSOLVER(DECLARE) CUSPARSE(DECLARE)

const struct Setting cublas_settings[] = {CUBLAS(LIST){NULL, NULL, NULL, 0}};
const struct Setting cusolver_settings[] = {CUSOLVER(LIST){NULL, NULL, NULL, 0}};
const struct Setting cusparse_settings[] = {CUSPARSE(LIST){NULL, NULL, NULL, 0}};
