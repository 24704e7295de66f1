/* Takes a lease, for which libleasehold must find the driver and not its stub. */

#include <leasehold/leasehold.h>

#include <stdio.h>

static int the_handle;

static int32_t create(void **handle) {
    *handle = &the_handle;
    return 0;
}

static int32_t prepare(void *handle, leasehold_stream stream, int32_t reset) {
    (void)handle, (void)stream, (void)reset;
    return 0;
}

static int32_t destroy(void *handle) { return handle != &the_handle; }

int main(void) {
    const leasehold_library library = {
        .size = sizeof library, .name = "plain", .create = create, .prepare = prepare, .destroy = destroy};
    leasehold_lease lease = {0};
    if (leasehold_acquire(&library, NULL, 0, &lease) == LEASEHOLD_OK) return leasehold_release(&lease);
    fprintf(stderr, "%s\n", leasehold_last_error(NULL));
    return 1;
}
