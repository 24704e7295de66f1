// Pools of the caller's own, and configurations that merge.

#include "support.hpp"

#include <cstddef>
#include <type_traits>

namespace {

using Pool = leasehold::pool<cublasHandle_t>;

static_assert(!std::is_copy_constructible<Pool>::value && !std::is_copy_assignable<Pool>::value, "");
static_assert(std::is_nothrow_move_constructible<Pool>::value, "a vector must be able to move pools");

leasehold_config with_tf32() {
    leasehold_config config = config_with(0);
    config.setup = [](void *handle, void *) -> int32_t {
        return cublasSetMathMode(static_cast<cublasHandle_t>(handle), CUBLAS_TF32_TENSOR_OP_MATH);
    };
    return config;
}

leasehold_config with_cap(uint32_t cap) {
    leasehold_config config = config_with(0);
    config.cap = cap;
    return config;
}

bool has_tf32(const leasehold_library *library) {
    const auto blas = leasehold::acquire<cublasHandle_t>(*library, nullptr);
    cublasMath_t mode = CUBLAS_DEFAULT_MATH;
    OK(cublasGetMathMode(blas, &mode));
    return mode == CUBLAS_TF32_TENSOR_OP_MATH;
}

// How many leases can be held at once, up to 9.
size_t most_leases(const leasehold_library *library) {
    std::vector<leasehold::lease<void *>> held;
    while (held.size() < 9) {
        auto lease = leasehold::acquire<void *>(*library, nullptr, std::nothrow, LEASEHOLD_NO_WAIT);
        if (!lease) return CHECK_IS(lease.status(), LEASEHOLD_EXHAUSTED), held.size();
        held.push_back(std::move(lease));
    }
    return held.size();
}

uint64_t handles() { return counts_of(nullptr).idle + counts_of(nullptr).leased; }

using Configure = void (*)(const leasehold_library *, const leasehold_config &);
const Configure set_default = [](const leasehold_library *library, const leasehold_config &config) {
    OK(leasehold_set_default(library, &config));
};
const Configure configure = [](const leasehold_library *library, const leasehold_config &config) {
    OK(leasehold_configure(nullptr, library, &config));
};

uint64_t last_variant = 0;

// Runs `work` on libraries that have had a lease: the process's, and pools.
template <class Work>
void on_each_kind_of_pool(Work work) {
    leasehold_library library = *leasehold_cublas();
    library.variant = ++last_variant;
    const Pool pool(library);
    for (const leasehold_library *used : {static_cast<const leasehold_library *>(&library), pool.library()}) {
        CHECK(!has_tf32(used));
        work(used);
        OK(leasehold_trim(nullptr, used, nullptr));
    }
}

}  // namespace

CASE(two_models_each_have_their_settings_and_get_their_memory_back) {
    set_default(leasehold_cublas(), with_cap(1));
    Pool fast(*leasehold_cublas(), with_tf32()), exact(*leasehold_cublas());
    for (int round = 0; round < 2; ++round) {
        CHECK(has_tf32(fast.library()) && !has_tf32(exact.library()) && !has_tf32(leasehold_cublas()));
    }
    CHECK_IS(most_leases(fast.library()), 9);
    CHECK_IS(counts_of(exact.library()).created, 1);
    CHECK_IS(handles(), 11);
    fast = {};
    CHECK_IS(handles(), 2);
    if (!on_gpu()) CHECK_IS(counter("live_handles"), 2);
    const Product product;
    const auto blas = exact.acquire(nullptr);
    const auto of_process = leasehold::cublas(nullptr);
    CHECK(stream_of(blas) == stream_of(of_process));
    OK(product.launch(blas));
    product.check(nullptr);
}

CASE(a_pool_serves_every_context_and_outlives_their_ends) {
    const Pool pool(*leasehold_cublas(), with_tf32());
    CHECK(has_tf32(pool.library()));
    OK(cudaDeviceReset());
    CHECK(has_tf32(pool.library()));
    const CUcontext context = new_context();
    CHECK(has_tf32(pool.library()));
    OK(leasehold_close(context, -1));
    CHECK(has_tf32(pool.library()));
    OK(leasehold_close(context, -1));
    OK(cuCtxDestroy(context));
    OK(cudaDeviceReset());
}

CASE(a_destroyed_pools_leases_go_on_and_take_their_handles_with_them) {
    Pool pool(*leasehold_cublas());
    const leasehold_library stale = *pool.library();
    auto blas = pool.acquire(nullptr), owned = pool.acquire(nullptr, LEASEHOLD_OWNED);
    OK(leasehold_warm_up(pool.library(), new_stream(), 1));
    CHECK_IS(handles(), 3);
    pool = {};
    CHECK_IS(handles(), 2);
    const Product product;
    OK(product.launch(blas));
    product.check(nullptr);
    OK(blas.release());
    on_another_thread([&] { OK(owned.release()); });
    CHECK_IS(handles(), 0);
    const leasehold_config config = with_cap(2);
    CHECK_IS(leasehold::acquire<void *>(stale, nullptr, std::nothrow).status(), LEASEHOLD_CLOSED);
    CHECK_IS(leasehold_warm_up(&stale, nullptr, 1), LEASEHOLD_CLOSED);
    CHECK_IS(leasehold_set_default(&stale, &config), LEASEHOLD_CLOSED);
    CHECK_IS(leasehold_configure(nullptr, &stale, &config), LEASEHOLD_CLOSED);
}

DRIVER_CASE(a_pool_is_made_and_moved_with_no_cuda_call) {
    Pool first(*leasehold_cublas()), second(std::move(first));
    CHECK(!first && !first.library() && second);
    CHECK_IS(first.acquire(nullptr, std::nothrow).status(), LEASEHOLD_INVALID);
    const Pool refused(*leasehold_cublas(), config_with(7), std::nothrow);
    CHECK(!refused && refused.status() == LEASEHOLD_INVALID && message_has("not a policy"));
    second = {};
    CHECK_IS(counter("calls"), 0);
}

CASE(a_static_pool_may_outlive_main) {
    static const Pool pool(*leasehold_cublas());
    CHECK(pool.acquire(nullptr));
}

CASE(a_late_setting_reaches_the_next_lease_and_spares_the_others) {
    for (const Configure first : {set_default, configure}) {
        for (const Configure second : {set_default, configure}) {
            on_each_kind_of_pool([&](const leasehold_library *library) {
                first(library, with_tf32());
                second(library, with_cap(2));
                CHECK(has_tf32(library) && most_leases(library) == 2);
            });
            on_each_kind_of_pool([&](const leasehold_library *library) {
                first(library, with_cap(2));
                second(library, with_tf32());
                CHECK(has_tf32(library) && most_leases(library) == 2);
            });
        }
    }
}

CASE(keep_and_the_cap_are_set_separately) {
    leasehold_config keep = config_with(0);
    keep.keep = 2;
    for (const Configure first : {set_default, configure}) {
        for (const Configure second : {set_default, configure}) {
            for (const bool cap_is_first : {false, true}) {
                on_each_kind_of_pool([&](const leasehold_library *library) {
                    first(library, cap_is_first ? with_cap(3) : keep);
                    second(library, cap_is_first ? keep : with_cap(3));
                    for (int round = 0; round < 4; ++round) CHECK(leasehold::acquire<void *>(*library, new_stream()));
                    CHECK_IS(counts_of(library).created, 2);
                    CHECK_IS(most_leases(library), 3);
                });
            }
        }
    }
}

CASE(each_choice_can_be_changed_and_undone) {
    for (const Configure change : {set_default, configure}) {
        on_each_kind_of_pool([&](const leasehold_library *library) {
            for (const uint32_t cap : {4, 2, 8}) {
                change(library, with_cap(cap));
                CHECK_IS(most_leases(library), cap);
            }
            change(library, config_with(LEASEHOLD_SHARED));
            CHECK_IS(most_leases(library), 1);
            change(library, config_with(LEASEHOLD_POOLED));
            CHECK_IS(most_leases(library), 9);
            change(library, with_cap(2));
            leasehold_config config = with_cap(UINT32_MAX);
            change(library, config);
            CHECK_IS(most_leases(library), 9);
            change(library, with_tf32());
            config.setup = [](void *, void *) -> int32_t { return 0; };
            change(library, config);
            CHECK(!has_tf32(library));
            config = config_with(LEASEHOLD_PER_THREAD);
            CHECK_IS(leasehold_configure(nullptr, library, &config), LEASEHOLD_POLICY_FIXED);
        });
    }
}

DRIVER_CASE(each_callback_keeps_the_data_that_came_with_it) {
    int setups = 0, hooks = 0;
    leasehold_config first = config_with(0), second = first;
    first.setup = [](void *, void *data) -> int32_t { return ++*static_cast<int *>(data), 0; };
    first.data = &setups;
    second.on_out_of_memory = [](leasehold_context, void *data) { return ++*static_cast<int *>(data); };
    second.data = &hooks;
    const Pool pool(*leasehold_cublas(), first);
    set_default(pool.library(), second);
    fail_next("cublasCreate", 1, CUBLAS_STATUS_ALLOC_FAILED);
    CHECK(pool.acquire(nullptr));
    CHECK(setups == 1 && hooks == 1);
}

CASE(a_trim_to_a_floor_keeps_handles_for_a_full_device) {
    const Pool pool(*leasehold_cublas());
    uint64_t destroyed = 0;
    OK(leasehold_warm_up(leasehold_cublas(), nullptr, 4));
    OK(leasehold_warm_up(pool.library(), nullptr, 4));
    CHECK_IS(counts_of(nullptr).device_bytes, 8 * (64 << 20));
    OK(leasehold_trim_to(nullptr, pool.library(), 2, &destroyed));
    CHECK_IS(destroyed, 2);
    OK(leasehold_trim_to(nullptr, nullptr, UINT64_MAX, &destroyed));
    CHECK_IS(destroyed, 0);
    OK(leasehold_trim_to(nullptr, nullptr, 1, &destroyed));
    CHECK_IS(destroyed, 3 + 1);
    CHECK_IS(counts_of(pool.library()).device_bytes, 64 << 20);
    if (!on_gpu()) fail_next("cublasCreate", 100, CUBLAS_STATUS_ALLOC_FAILED);
    CHECK(pool.acquire(new_stream()));
}

CASE(counts_may_end_after_their_rebinds) {
    CHECK(leasehold::cublas(nullptr));
    leasehold_counts counts{};
    counts.size = offsetof(leasehold_counts, device_bytes);
    counts.device_bytes = counts.wait_ns = 7;
    OK(leasehold_stats(nullptr, nullptr, &counts));
    CHECK_IS(counts.size, offsetof(leasehold_counts, device_bytes));
    CHECK(counts.created == 1 && counts.device_bytes == 7 && counts.wait_ns == 7);
}
