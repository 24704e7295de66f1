// Checks that a preset restores the settings of its library.

#ifndef RESTORED_HPP
#define RESTORED_HPP

#include "support.hpp"

#include <cstdio>

extern "C" {
#include "setting.h"
}

inline std::vector<int> values_of(void *handle, const Setting *settings) {
    std::vector<int> values;
    for (; settings->name; ++settings) {
        values.push_back(0);
        if (settings->get) OK(settings->get(handle, &values.back()));
    }
    return values;
}

// Changes each setting in one lease, and checks that the next has the values of a new handle.
inline void are_restored(const leasehold_library *library, const Setting *settings) {
    auto lease = leasehold::acquire<void *>(*library, nullptr);
    const std::vector<int> defaults = values_of(lease, settings);
    for (const Setting *setting = settings; setting->name; ++setting) {
        if (!setting->set) {
            CHECK(on_gpu());
            std::printf("This %s has no %s.\n", library->name, setting->name);
            continue;
        }
        OK(setting->set(lease, setting->changed));
        CHECK(values_of(lease, settings) != defaults);
        OK(lease.release());
        lease = leasehold::acquire<void *>(*library, nullptr);
        CHECK(values_of(lease, settings) == defaults);
    }
    CHECK_IS(counts_of(library).created, 1);
}

#endif
