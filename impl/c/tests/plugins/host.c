/* host reload PLUGIN, or host copies PLUGIN PLUGIN. */

#include <leasehold/leasehold.h>

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition)                                                                           \
    ((condition) ? (void)0 : (fprintf(stderr, "line %d: not %s\n", __LINE__, #condition), exit(1)))

static int call(void *plugin, const char *name) {
    CHECK(plugin);
    return ((int (*)(void))(uintptr_t)dlsym(plugin, name))();
}

static uint64_t handles(void) {
    leasehold_counts counts = {.size = sizeof counts};
    CHECK(leasehold_stats(NULL, NULL, &counts) == LEASEHOLD_OK);
    return counts.idle + counts.leased;
}

/* A plugin with only a pool of its own is unloaded, gives everything back, and starts afresh. */
static void reload(const char *path) {
    for (int round = 0; round < 3; ++round) {
        void *const plugin = dlopen(path, RTLD_NOW);
        CHECK(call(plugin, "use_own_pool") == 2);
        CHECK(handles() == 1);
        CHECK(dlclose(plugin) == 0);
        CHECK(!dlopen(path, RTLD_NOW | RTLD_NOLOAD));
        CHECK(handles() == 0);
    }
}

/* The second plugin is given the first one's inline functions. */
static void copies(const char *first_path, const char *second_path) {
    void *const first = dlopen(first_path, RTLD_NOW | RTLD_GLOBAL);
    void *const second = dlopen(second_path, RTLD_NOW | RTLD_GLOBAL);
    CHECK(first != second);
    CHECK(call(first, "uses_one_copy"));
    CHECK(call(second, "uses_one_copy"));
    CHECK(handles() == 0);
}

int main(int count, char **arguments) {
    if (count == 3 && strcmp(arguments[1], "reload") == 0) {
        reload(arguments[2]);
    } else {
        CHECK(count == 4 && strcmp(arguments[1], "copies") == 0);
        copies(arguments[2], arguments[3]);
    }
    return 0;
}
