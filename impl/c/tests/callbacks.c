/* A library that only counts its handles. As a plugin, nothing but Leasehold keeps it loaded. */

#include <leasehold/leasehold.h>

int live_handles = 0;

static int32_t create(void **handle) {
    *handle = &live_handles;
    ++live_handles;
    return 0;
}

static int32_t prepare(void *handle, leasehold_stream stream, int32_t reset) {
    (void)handle, (void)stream, (void)reset;
    return 0;
}

static int32_t destroy(void *handle) {
    --*(int *)handle;
    return 0;
}

int32_t set_nothing(void *handle, void *data) {
    (void)handle, (void)data;
    return 0;
}

void do_nothing(void *data) { (void)data; }

const leasehold_library library = {
    .size = sizeof library, .name = "counted", .create = create, .prepare = prepare, .destroy = destroy};
