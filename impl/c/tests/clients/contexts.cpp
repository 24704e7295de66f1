// The end of a context: closes, callbacks, abandons and resets.

#include "support.hpp"

CASE(a_close_waits_for_leases_and_then_starts_afresh) {
    const CUcontext context = new_context();
    const cudaStream_t stream = new_stream();
    {
        const auto own = leasehold::cublas(stream);
        CHECK_IS(leasehold_close(context, -1), LEASEHOLD_WOULD_DEADLOCK);
    }
    {
        const Holder holder(leasehold_cublas(), stream);
        CHECK_IS(leasehold_close(context, 10), LEASEHOLD_TIMED_OUT);
        CHECK(message_has("cuBLAS"));
        CHECK_IS(leasehold::cublas(stream, std::nothrow).status(), LEASEHOLD_CLOSED);
    }
    OK(leasehold_close(context, -1));
    OK(leasehold_close(context, -1));
    CHECK_IS(counts_of(nullptr, context).created, 0);
    Product().run(stream);
}

CASE(callbacks_run_newest_first_unless_removed) {
    static CUcontext context = new_context();
    static std::vector<int> order;
    static int numbers[] = {0, 1, 2};
    leasehold_callback *tokens[3] = {};
    for (int &number : numbers) {
        const auto callback = [](void *data) {
            CHECK(current_context() == context);
            order.push_back(*static_cast<int *>(data));
        };
        OK(leasehold_on_close(context, callback, &number, number == 0 ? nullptr : &tokens[number]));
    }
    OK(leasehold_remove_callback(&tokens[1]));
    on_another_thread([] { OK(leasehold_close(context, -1)); });
    CHECK((order == std::vector<int>{2, 0}));
    CHECK_IS(leasehold_remove_callback(&tokens[2]), LEASEHOLD_CLOSED);
    CHECK(!tokens[1] && !tokens[2]);
}

CASE(a_close_leaves_the_closing_threads_context_current) {
    const CUcontext closed = new_context();
    CHECK(leasehold::cublas(nullptr));
    OK(leasehold_on_close(closed, [](void *) {}, nullptr, nullptr));
    const CUcontext own = new_context();
    OK(leasehold_trim(closed, nullptr, nullptr));
    CHECK(current_context() == own);
    OK(leasehold_close(closed, -1));
    CHECK(current_context() == own);
}

CASE(a_context_that_was_destroyed_may_be_abandoned) {
    for (int round = 0; round < 3; ++round) {
        const CUcontext context = new_context();
        Product().run(nullptr);
        CHECK_IS(counts_of(nullptr).created, 1);
        OK(cuCtxDestroy(context));
        OK(leasehold_abandon(context));
        OK(leasehold_close(context, -1));
    }
}

CASE(leases_go_on_across_a_device_reset) {
    for (int round = 0; round < 4; ++round) {
        // Either the lease or the runtime is the first to touch the device after the reset.
        if (round % 2 == 0) CHECK(leasehold::cublas(nullptr));
        Product().run(nullptr);
        Product().run(new_stream());
        CHECK_IS(counts_of(nullptr).created, 2);
        OK(cudaDeviceReset());
        if (round == 2) {
            uint64_t destroyed = 1;
            OK(leasehold_trim(nullptr, nullptr, &destroyed));
            CHECK_IS(destroyed, 0);
            OK(leasehold_close(nullptr, -1));
        }
    }
}

CASE(a_thread_may_end_after_its_device_was_reset) {
    const leasehold_config config = config_with(LEASEHOLD_PER_THREAD);
    OK(leasehold_set_default(leasehold_cublas(), &config));
    on_another_thread([] {
        Product().run(nullptr);
        on_another_thread([] {
            OK(cudaFree(nullptr));
            OK(cudaDeviceReset());
        });
    });
    Product().run(nullptr);
}

DRIVER_CASE(counting_and_closing_start_no_context) {
    OK(leasehold_trim(nullptr, nullptr, nullptr));
    OK(leasehold_close(nullptr, -1));
    OK(leasehold_abandon(nullptr));
    OK(leasehold_stream_done(nullptr));
    CHECK_IS(counts_of(nullptr).created, 0);
    CHECK_IS(counter("calls"), 0);

    new_context();
    CHECK(leasehold::cublas(nullptr));
    on_another_thread([] { OK(leasehold_close(nullptr, -1)); });
    CHECK_IS(counter("contexts_started:0"), 1);
    CHECK_IS(counter("live_handles"), 1);
}

namespace {

// Has `keep` give Leasehold one of a plugin's functions, and checks that only this keeps the plugin loaded.
template <class Keep>
void stays_loaded_after(Keep keep) {
    const auto load = [](int flags) { return dlopen(CALLBACKS, RTLD_NOW | flags); };
    void *plugin = load(0);
    counts_of(look_up<leasehold_library>("library", plugin));
    OK(dlclose(plugin));
    CHECK(!load(RTLD_NOLOAD));

    plugin = load(0);
    keep(plugin, *look_up<leasehold_library>("library", plugin));
    OK(dlclose(plugin));
    CHECK(load(RTLD_NOLOAD));
    OK(leasehold_close(nullptr, -1));
}

}  // namespace

CASE(a_plugins_library_stays_loaded) {
    CHECK(leasehold::cublas(nullptr));
    stays_loaded_after([](void *, const leasehold_library &library) {
        CHECK(leasehold::acquire<void *>(library, nullptr));
    });
}

CASE(a_pools_library_stays_loaded_if_a_lease_outlives_the_pool) {
    void *const plugin = dlopen(CALLBACKS, RTLD_NOW);
    const int &live_handles = *look_up<int>("live_handles", plugin);
    auto lease = leasehold::pool<void *>(*look_up<leasehold_library>("library", plugin)).acquire(nullptr);
    OK(dlclose(plugin));
    CHECK_IS(live_handles, 1);
    OK(lease.release());
    CHECK_IS(live_handles, 0);
}

CASE(a_plugins_setup_stays_loaded) {
    stays_loaded_after([](void *plugin, const leasehold_library &) {
        leasehold_config config = config_with(LEASEHOLD_POOLED);
        config.setup = look_up<int32_t(void *, void *)>("set_nothing", plugin);
        OK(leasehold_set_default(leasehold_cublas(), &config));
    });
}

CASE(a_plugins_close_callback_stays_loaded) {
    stays_loaded_after([](void *plugin, const leasehold_library &) {
        OK(leasehold_on_close(nullptr, look_up<void(void *)>("do_nothing", plugin), nullptr, nullptr));
    });
}
