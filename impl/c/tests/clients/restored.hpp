// Checks that a preset restores the settings of its library.

#ifndef RESTORED_HPP
#define RESTORED_HPP

#include "support.hpp"

#include <cstdio>

// A setting of one integer, which some versions of its library lack.
struct Setting {
    const char *name;
    int (*get)(void *, int *);
    int (*set)(void *, int);
    int changed;
};

#define DECLARE(prefix, name)                                                                      \
    static int get_##prefix##name(void *, int *) __attribute__((weakref(#prefix "Get" #name)));    \
    static int set_##prefix##name(void *, int) __attribute__((weakref(#prefix "Set" #name)))
#define SETTING(prefix, name, changed) Setting{#name, get_##prefix##name, set_##prefix##name, changed}

// Changes each setting in one lease, and checks that the next has the values of a new handle.
inline void are_restored(const leasehold_library *library, const std::vector<Setting> &settings) {
    const auto read = [&](void *handle) {
        std::vector<int> values(settings.size());
        for (size_t at = 0; at < settings.size(); ++at) {
            if (settings[at].get) OK(settings[at].get(handle, &values[at]));
        }
        return values;
    };
    auto lease = leasehold::acquire<void *>(*library, nullptr);
    const std::vector<int> defaults = read(lease);
    for (const Setting &setting : settings) {
        if (!setting.set) {
            CHECK(on_gpu());
            std::printf("This %s has no %s.\n", library->name, setting.name);
            continue;
        }
        OK(setting.set(lease, setting.changed));
        CHECK(read(lease) != defaults);
        OK(lease.release());
        lease = leasehold::acquire<void *>(*library, nullptr);
        CHECK(read(lease) == defaults);
    }
    CHECK_IS(counts_of(library).created, 1);
}

#endif
