// The C++ lease and its errors.

#include "support.hpp"

#include <cstring>
#include <type_traits>

using Blas = leasehold::lease<cublasHandle_t>;

static_assert(std::is_nothrow_move_constructible<Blas>::value, "a vector must be able to move leases");
static_assert(std::is_nothrow_move_assignable<Blas>::value, "a vector must be able to move leases");

CASE(a_lease_moves_and_ends_with_its_scope) {
    Blas outer;
    CHECK(!outer && !outer.get());
    {
        Blas first = leasehold::cublas(nullptr), second = leasehold::cublas(nullptr);
        const cublasHandle_t handle = first;
        Blas moved(std::move(first));
        CHECK(!first && moved.get() == handle);
        second = std::move(moved);
        CHECK_IS(counts_of(nullptr).leased, 1);
        outer = std::move(second);
        Blas &same = outer;
        outer = std::move(same);
        CHECK(outer.get() == handle);
    }
    CHECK_IS(counts_of(nullptr).leased, 1);
    outer = {};
    CHECK_IS(counts_of(nullptr).leased, 0);
}

CASE(a_failure_throws_its_status_and_message) {
    leasehold_library failing = *leasehold_cublas();
    failing.name = "ours";
    failing.create = [](void **) -> int32_t { return 42; };
    try {
        const auto outer = leasehold::cublas(nullptr);
        failing.variant = 1;
        leasehold::acquire<void *>(failing, nullptr);
        CHECK(false);
    } catch (const leasehold::error &error) {
        CHECK_IS(error.status(), LEASEHOLD_VENDOR);
        CHECK_IS(error.vendor_status(), 42);
        CHECK(std::strstr(error.what(), "ours") && std::strstr(error.what(), "create"));
    }
    CHECK_IS(counts_of(nullptr).leased, 0);
}

CASE(the_library_has_the_version_of_its_package) { CHECK(std::strcmp(leasehold_version(), VERSION) == 0); }
