// cuFFT plans, which own scratch memory. The test driver aborts if two streams use one with nothing to
// order them, and spoils the result if one of the two is a replay.

#include "graph.hpp"

#include <cmath>

namespace {

constexpr int POINTS = 8;

int plan_of(void *handle) { return static_cast<int>(reinterpret_cast<intptr_t>(handle)); }

leasehold_library describe_plans() {
    leasehold_library library{};
    library.size = sizeof library;
    library.name = "cuFFT";
    library.flags = LEASEHOLD_OWNS_SCRATCH;
    library.create = [](void **handle) -> int32_t {
        constexpr int COMPLEX = 0x29;
        int plan = 0;
        const int status = look_up<int(int *, int, int, int)>("cufftPlan1d")(&plan, POINTS, COMPLEX, 1);
        *handle = reinterpret_cast<void *>(static_cast<intptr_t>(plan));
        return status;
    };
    library.prepare = [](void *handle, leasehold_stream stream, int32_t) -> int32_t {
        return look_up<int(int, leasehold_stream)>("cufftSetStream")(plan_of(handle), stream);
    };
    library.destroy = [](void *handle) -> int32_t {
        return look_up<int(int)>("cufftDestroy")(plan_of(handle));
    };
    return library;
}

const leasehold_library plans = describe_plans();

// An impulse, whose spectrum is one in every bin, and a stream of its own. It is never freed.
class Impulse {
public:
    Impulse() {
        const float impulse[2 * POINTS] = {1};
        OK(cudaMalloc(&input_, sizeof impulse));
        OK(cudaMalloc(&output_, sizeof impulse));
        OK(cudaMemcpy(input_, impulse, sizeof impulse, cudaMemcpyHostToDevice));
    }

    // Returns the lease, which has not ended yet.
    leasehold::lease<void *> queue() const {
        auto plan = leasehold::acquire<void *>(plans, stream);
        queue(plan, stream);
        return plan;
    }

    void queue(void *plan, cudaStream_t on) const {
        OK(plans.prepare(plan, on, 0));
        OK(look_up<int(int, void *, void *, int)>("cufftExecC2C")(plan_of(plan), input_, output_, -1));
    }

    // Waits for the stream, and checks and clears the result.
    void check() const {
        const float zeros[2 * POINTS] = {};
        float spectrum[POINTS][2];
        OK(cudaStreamSynchronize(stream));
        OK(cudaMemcpy(spectrum, output_, sizeof spectrum, cudaMemcpyDeviceToHost));
        for (const auto &bin : spectrum) CHECK(std::hypot(bin[0] - 1, bin[1]) < 0.01);
        OK(cudaMemcpy(output_, zeros, sizeof zeros, cudaMemcpyHostToDevice));
    }

    const cudaStream_t stream = new_stream();

private:
    void *input_ = nullptr, *output_ = nullptr;
};

}  // namespace

DRIVER_CASE(busy_streams_take_turns_on_a_plans_scratch_memory) {
    uint64_t expected = 8;
    under_each_policy(plans, [&] {
        const std::vector<Impulse> impulses(48);
        for (const Impulse &impulse : impulses) impulse.queue();
        for (const Impulse &impulse : impulses) impulse.check();
        CHECK_IS(counts_of(&plans).created, std::exchange(expected, 1));
    });
    CHECK_IS(counter("cuEventDestroy"), counter("cuEventCreate"));
}

DRIVER_CASE(a_graph_replays_while_its_plans_library_is_leased_elsewhere) {
    under_each_policy(plans, [] {
        const Impulse replayed;
        const Graph graph(replayed.stream, [&] { replayed.queue(); });
        for (const Impulse &other : std::vector<Impulse>(10)) {
            auto lease = other.queue();
            graph.launch(replayed.stream);
            OK(lease.release());
            replayed.check();
            other.check();
        }
    });
}

DRIVER_CASE(a_trim_spares_a_plan_until_its_graph_is_gone) {
    under_each_policy(plans, [] {
        const Impulse impulse;
        {
            const Graph graph(impulse.stream, [&] { impulse.queue(); });
            CHECK_IS(counts_of(&plans).idle, 1);
            CHECK_IS(trim(), 0);
            graph.launch(impulse.stream);
            impulse.check();
        }
        trim_all();
        CHECK_IS(counter("live_handles"), 0);
    });
}

DRIVER_CASE(a_plan_serves_only_its_own_capture_and_is_reused_afterwards) {
    under_each_policy(plans, [] {
        const cudaStream_t own = new_stream(), other = new_stream();
        {
            void *first = nullptr;
            const Graph older(own, [&] {
                first = handle_for(plans, own);
                CHECK(handle_for(plans, other) != first);
                CHECK(handle_for(plans, own) == first);
            });
            CHECK(handle_for(plans, own) != first);
            const Graph newer(own, [&] { CHECK(handle_for(plans, own) != first); });
        }
        const uint64_t created = counts_of(&plans).created;
        for (int round = 0; round < 20; ++round) {
            wait_until([] { return counter("live_user_objects") == 0; });
            const Graph graph(own, [&] { handle_for(plans, own); });
        }
        CHECK_IS(counts_of(&plans).created, created);
    });
}

DRIVER_CASE(an_owned_plan_is_ordered_whatever_streams_it_moves_to) {
    const leasehold_config config = config_with(LEASEHOLD_SHARED);
    OK(leasehold_set_default(&plans, &config));
    const Impulse before, rebound, after;
    for (const bool wait_fails : {false, true}) {
        before.queue();
        const cudaStream_t first = new_stream();
        auto plan = leasehold::acquire<void *>(plans, first, LEASEHOLD_OWNED);
        OK(cudaStreamDestroy(first));
        rebound.queue(plan, rebound.stream);
        fail_next("cuCtxSynchronize", wait_fails, 900);
        on_another_thread([&] { OK(plan.release()); });
        after.queue();
        for (const Impulse *impulse : {&before, &rebound, &after}) impulse->check();
    }
    auto plan = leasehold::acquire<void *>(plans, nullptr, LEASEHOLD_OWNED);
    OK(cudaDeviceReset());
    const uint64_t waits = counter("cuCtxSynchronize");
    OK(plan.release());
    CHECK_IS(counter("cuCtxSynchronize"), waits);
}

DRIVER_CASE(a_plan_is_ordered_when_another_thread_ends_its_lease) {
    const leasehold_config config = config_with(LEASEHOLD_SHARED);
    OK(leasehold_set_default(&plans, &config));
    const Impulse first, next;
    for (const cudaStream_t stream : {first.stream, cudaStreamPerThread}) {
        auto plan = leasehold::acquire<void *>(plans, stream);
        first.queue(plan, stream);
        on_another_thread([&] { OK(plan.release()); });
        next.queue();
        next.check();
    }
    CHECK_IS(counter("cuCtxSynchronize"), 0);
}

DRIVER_CASE(another_thread_may_end_a_lease_in_a_capture_on_the_per_thread_stream) {
    const Impulse impulse;
    for (const bool began_in_capture : {false, true}) {
        leasehold::lease<void *> plan;
        if (!began_in_capture) plan = leasehold::acquire<void *>(plans, cudaStreamPerThread);
        const Graph graph(cudaStreamPerThread, [&] {
            if (began_in_capture) plan = leasehold::acquire<void *>(plans, cudaStreamPerThread);
            void *const captured = plan.get();
            impulse.queue(plan, cudaStreamPerThread);
            on_another_thread([&] { OK(plan.release()); });
            CHECK(handle_for(plans, cudaStreamPerThread) != captured);
        });
        trim();
        graph.launch(impulse.stream);
        impulse.check();
    }
}

DRIVER_CASE(an_owned_lease_gets_no_plan_that_a_graph_holds) {
    const Impulse replayed, rebound;
    leasehold::lease<void *> owned;
    const Graph graph(replayed.stream, [&] {
        replayed.queue();
        owned = leasehold::acquire<void *>(plans, replayed.stream, LEASEHOLD_OWNED);
    });
    rebound.queue(owned, rebound.stream);
    graph.launch(replayed.stream);
    replayed.check();
    rebound.check();
}
