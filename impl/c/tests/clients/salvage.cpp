// What becomes of a handle whose context has ended before it.

#include "support.hpp"

#include <cstddef>

namespace {

int the_handle, destroyed, salvaged;

leasehold_library salvageable() {
    leasehold_library library{};
    library.size = sizeof library;
    library.name = "salvageable";
    library.create = [](void **handle) -> int32_t {
        *handle = &the_handle;
        return 0;
    };
    library.prepare = [](void *, leasehold_stream, int32_t) -> int32_t { return 0; };
    library.destroy = [](void *) -> int32_t {
        ++destroyed;
        return 0;
    };
    library.salvage = [](void *handle) {
        CHECK(handle == &the_handle);
        ++salvaged;
    };
    return library;
}

// Loses one handle to a reset, and closes the context of the next.
void lease_across_a_reset(const leasehold_library &library) {
    CHECK(leasehold::acquire<void *>(library, nullptr));
    OK(cudaDeviceReset());
    CHECK(leasehold::acquire<void *>(library, nullptr));
    OK(leasehold_close(nullptr, -1));
    CHECK_IS(destroyed, 1);
}

}  // namespace

CASE(a_handle_from_before_a_reset_is_salvaged) {
    lease_across_a_reset(salvageable());
    CHECK_IS(salvaged, 1);
}

CASE(the_handle_of_an_abandoned_context_is_salvaged) {
    const CUcontext context = new_context();
    CHECK(leasehold::acquire<void *>(salvageable(), nullptr));
    OK(cuCtxDestroy(context));
    OK(leasehold_abandon(context));
    CHECK_IS(destroyed, 0);
    CHECK_IS(salvaged, 1);
}

CASE(a_library_with_no_salvage_leaks_the_handle) {
    leasehold_library library = salvageable();
    library.salvage = nullptr;
    lease_across_a_reset(library);
}

CASE(a_salvage_beyond_the_librarys_size_is_not_called) {
    leasehold_library library = salvageable();
    library.size = offsetof(leasehold_library, device_memory);
    lease_across_a_reset(library);
    CHECK_IS(salvaged, 0);
}
