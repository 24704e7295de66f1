// A plugin, which is compiled without optimisation so that its inline functions are exported.

#include <leasehold/cublas.hpp>

#include <cstring>
#include <vector>

namespace {

using Blas = leasehold::lease<cublasHandle_t>;
using Pool = leasehold::pool<cublasHandle_t>;

leasehold_counts counts_of(const leasehold_library *library) {
    leasehold_counts counts{};
    counts.size = sizeof counts;
    leasehold::check(leasehold_stats(nullptr, library, &counts));
    return counts;
}

bool is_one_idle_handle(const leasehold_library *library) {
    const leasehold_counts counts = counts_of(library);
    return counts.created == 1 && counts.idle == 1;
}

template <class Failing>
bool throws(const char *words, Failing failing) {
    try {
        failing();
    } catch (const leasehold::error &error) {
        return std::strstr(error.what(), words);
    }
    return false;
}

}  // namespace

// Says whether leases, pools and errors all use the copy of the library that this plugin calls.
extern "C" int uses_one_copy() {
    const Pool pool(*leasehold_cublas());
    leasehold::cublas(nullptr);
    std::vector<Blas>().push_back(leasehold::cublas(nullptr));
    std::vector<Blas>().push_back(pool.acquire(nullptr));
    return is_one_idle_handle(leasehold_cublas()) && is_one_idle_handle(pool.library()) &&
           throws("0x100", [] { leasehold::cublas(nullptr, 0x100); }) &&
           throws("0x200", [&] { pool.acquire(nullptr, 0x200); });
}

// Leases from a static pool that has callbacks, and returns how often its setup has run.
extern "C" int use_own_pool() {
    static int setups = 0;
    static const Pool pool = [] {
        leasehold_config config{};
        config.size = sizeof config;
        config.setup = [](void *, void *) -> int32_t { return ++setups, 0; };
        Pool made(*leasehold_cublas(), config);
        config.on_out_of_memory = [](leasehold_context, void *) -> int32_t { return 0; };
        leasehold::check(leasehold_set_default(made.library(), &config));
        leasehold::check(leasehold_configure(nullptr, made.library(), &config));
        return made;
    }();
    pool.acquire(nullptr, LEASEHOLD_OWNED);
    pool.acquire(nullptr);
    return setups;
}
