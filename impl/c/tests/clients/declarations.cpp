// What a library declares about how its handles may be shared.

#include "support.hpp"

#include <chrono>
#include <cstddef>
#include <cstring>
#include <functional>
#include <list>
#include <sys/mman.h>
#include <unistd.h>

namespace {

constexpr int64_t MIB = 1 << 20;

std::function<void()> during_create;

// A library whose handles are nothing. Each call gives one with a pool of its own.
leasehold_library declare(int64_t device_memory, uint32_t streams_per_handle, uint32_t flags) {
    static uint64_t variant = 0;
    const auto create = [](void **handle) -> int32_t {
        if (during_create) during_create();
        *handle = &during_create;
        return 0;
    };
    const auto prepare = [](void *, leasehold_stream, int32_t) -> int32_t { return 0; };
    const auto destroy = [](void *) -> int32_t { return 0; };
    return {sizeof(leasehold_library), "declared", nullptr, ++variant, create, prepare, destroy,
            device_memory, streams_per_handle, flags, nullptr, 0};
}

// The handles that a library has once some new streams have each had a lease.
uint64_t handles_for(const leasehold_library &library, int streams) {
    while (streams-- > 0) CHECK(leasehold::acquire<void *>(library, new_stream()));
    return counts_of(&library).created;
}

// A bit for each millisecond of a slow create. It leaves out the first two, while a thread starts.
constexpr uint32_t WHOLE_CREATE = (1 << 15) - (1 << 2);

// Leases and trims `library`, with a create of 15 ms, while another thread takes cuBLAS leases. Gives a
// bit for each millisecond within which one of those began and ended. A busy host can clear any bit, but
// sets none within a pause.
uint32_t served_during_a_create(const leasehold_library &library) {
    using Clock = std::chrono::steady_clock;
    const cudaStream_t stream = new_stream();
    CHECK(leasehold::cublas(stream));
    uint32_t served = 0;
    const Clock::time_point start = Clock::now();
    const auto millis = [&] { return (Clock::now() - start) / std::chrono::milliseconds(1); };
    during_create = [&] {
        // If the create is late to begin, so are its pauses, and this round says nothing.
        if (millis() > 0) return;
        on_another_thread([&] {
            for (auto began = millis(); began < 15; began = millis()) {
                CHECK(leasehold::cublas(stream));
                if (millis() == began) served |= 1u << began;
            }
        });
    };
    CHECK(leasehold::acquire<void *>(library, stream));
    during_create = nullptr;
    OK(leasehold_trim(nullptr, &library, nullptr));
    OK(leasehold_stream_done(stream));
    return served & WHOLE_CREATE;
}

bool pauses_leases(const leasehold_library &library, int rounds) {
    uint32_t served = 0;
    while (rounds-- > 0 && served != WHOLE_CREATE) served |= served_during_a_create(library);
    return served != WHOLE_CREATE;
}

}  // namespace

CASE(a_handle_bears_the_declared_number_of_streams) {
    CHECK_IS(handles_for(declare(MIB, 0, 0), 20), 10);
    CHECK_IS(handles_for(declare(MIB, 1, 0), 12), 12);
    CHECK_IS(handles_for(declare(MIB, 3, 0), 30), 10);
    CHECK_IS(handles_for(declare(MIB, UINT32_MAX, 0), 40), 8);
}

DRIVER_CASE(the_declared_memory_decides_how_many_handles_fit) {
    size_t free_bytes = 0, total = 0;
    new_stream();
    OK(look_up<int(size_t *, size_t *)>("cuMemGetInfo_v2")(&free_bytes, &total));
    const auto handles_with_room = [&](int64_t device_memory, int64_t room) {
        const leasehold_library library = declare(device_memory, 0, 0);
        leasehold_config config = config_with(LEASEHOLD_POOLED);
        config.reserve = static_cast<int64_t>(free_bytes) - room;
        OK(leasehold_configure(nullptr, &library, &config));
        return handles_for(library, 2);
    };
    // A pool's first handle needs no room, and its second does.
    CHECK_IS(handles_with_room(0, 63 * MIB), 1);
    CHECK_IS(handles_with_room(0, 64 * MIB), 2);
    CHECK_IS(handles_with_room(10 * MIB, 9 * MIB), 1);
    CHECK_IS(handles_with_room(10 * MIB, 10 * MIB), 2);
    CHECK_IS(handles_with_room(-1, -MIB), 2);
    CHECK_IS(handles_with_room(INT64_MAX, 64 * MIB), 1);
}

CASE(no_lease_waits_for_a_handle_that_takes_no_memory) {
    const cudaStream_t stream = new_stream();
    for (const int64_t device_memory : {-1, 1}) {
        const leasehold_library library = declare(device_memory, 0, 0);
        std::list<Holder> holders;
        for (int count = 0; count < 3; ++count) holders.emplace_back(&library, stream);
        CHECK_IS(counts_of(&library).waits, device_memory < 0 ? 0 : 2);
    }
}

CASE(only_a_create_that_is_declared_to_starve_pauses_leases) {
    // The many rounds are for a busy host. An idle one needs the first alone.
    CHECK(!pauses_leases(declare(0, 0, 0), 2000));
    CHECK(pauses_leases(declare(0, 0, LEASEHOLD_CREATE_STARVES), 10));
}

CASE(a_library_may_end_after_its_functions) {
    // The page that follows it cannot be read.
    const size_t page = sysconf(_SC_PAGESIZE), size = offsetof(leasehold_library, device_memory);
    void *const pages = mmap(nullptr, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(pages != MAP_FAILED);
    char *const end = static_cast<char *>(pages) + page;
    OK(mprotect(end, page, PROT_NONE));
    leasehold_library whole = declare(0, 0, 0);
    whole.size = size;
    const auto &library = *static_cast<leasehold_library *>(std::memcpy(end - size, &whole, size));

    const leasehold_config config = config_with(LEASEHOLD_POOLED);
    OK(leasehold_set_default(&library, &config));
    OK(leasehold_configure(nullptr, &library, &config));
    OK(leasehold_warm_up(&library, nullptr, 1));
    OK(leasehold_trim(nullptr, &library, nullptr));
    // It gets the defaults, except that it may be cuBLAS, whose create starves.
    CHECK_IS(handles_for(library, 20), 1 + 10);
    OK(leasehold_trim(nullptr, &library, nullptr));
    CHECK(pauses_leases(library, 10));
}
