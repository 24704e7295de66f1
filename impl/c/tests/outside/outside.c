/* A user's program. Its library is described in callbacks.c, so it needs no CUDA header. */

#include <leasehold/leasehold.h>

#include <stdio.h>
#include <string.h>

#include "../callbacks.c"

int main(void) {
    if (strcmp(leasehold_version(), VERSION) != 0) {
        printf("The package says %s, and the library %s\n", VERSION, leasehold_version());
        return 1;
    }
    leasehold_lease lease = {0};
    const leasehold_status status = leasehold_acquire(&library, NULL, 0, &lease);
    if (status != LEASEHOLD_OK) {
        printf("%s%s\n", status == LEASEHOLD_NO_DRIVER ? "No driver: " : "", leasehold_last_error(NULL));
        return 1;
    }
    return live_handles != 1 || leasehold_release(&lease) || leasehold_shutdown() || live_handles != 0;
}
