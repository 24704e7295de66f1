/* Returns from main with heap handles in each kind of place, under LeakSanitizer. With an argument it
 * also loses a block of its own, to show that the checker is at work. */

#include <leasehold/leasehold.h>

#include <pthread.h>
#include <stdlib.h>

static int32_t create(void **handle) { return !(*handle = malloc(100)); }

static int32_t prepare(void *handle, leasehold_stream stream, int32_t reset) {
    (void)handle, (void)stream, (void)reset;
    return 0;
}

static int32_t destroy(void *handle) {
    free(handle);
    return 0;
}

static const leasehold_library library = {
    .size = sizeof library, .name = "heap", .create = create, .prepare = prepare, .destroy = destroy};

static leasehold_pool *pool;

/* It has a thread of its own, so that no stack keeps a pointer that the checker would find. */
static void *lease_all(void *loses_a_block) {
    leasehold_lease idle = {0}, owned = {0}, of_pool = {0};
    void *handle = NULL;
    if (leasehold_pool_create(&library, NULL, &pool) || leasehold_acquire(&library, NULL, 0, &idle) ||
        leasehold_acquire(&library, NULL, LEASEHOLD_OWNED, &owned) ||
        leasehold_acquire(leasehold_pool_library(pool), NULL, 0, &of_pool) || leasehold_release(&idle) ||
        leasehold_release(&of_pool) || (loses_a_block && create(&handle))) {
        abort();
    }
    return NULL;
}

int main(int count, char **arguments) {
    pthread_t thread;
    (void)count;
    return pthread_create(&thread, NULL, lease_all, arguments[1]) || pthread_join(thread, NULL);
}
