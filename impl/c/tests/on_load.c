/* A plugin whose constructor calls the function at the address in HOST_FUNCTION. */

#include <stdint.h>
#include <stdlib.h>

__attribute__((constructor)) static void on_load(void) {
    ((void (*)(void))(uintptr_t)strtoull(getenv("HOST_FUNCTION"), NULL, 10))();
}
