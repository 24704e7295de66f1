// The end of the process. Most of these cases check only that its status is zero.

#include "workers.hpp"

#include <atomic>
#include <cstdlib>
#include <pthread.h>
#include <unistd.h>

namespace {

void join(std::vector<std::thread> *workers) {
    for (std::thread &worker : *workers) worker.join();
}

}  // namespace

// A worker that was refused at once would throw, and so abort the process.
REPEATED_CASE(main_returns_beside_busy_workers) { start_workers(OnRefusal::Throw); }

CASE(an_exit_handler_may_join_the_workers) {
    static std::vector<std::thread> *workers = nullptr;
    OK(leasehold_set_exit_limits(-1, -1, 200));
    workers = start_workers(OnRefusal::Return);
    std::atexit([] { join(workers); });
}

namespace {

// `main` returns during a call of 3 s, which is longer than the exit waits beside an idle stream.
void return_during_a_long_call(cudaStream_t (*make_stream)()) {
    static std::atomic<bool> has_begun{false}, has_ended{false};
    std::atexit([] { CHECK(has_ended); });
    std::thread([make_stream] {
        const cudaStream_t stream = make_stream();
        const Product product;
        product.run(stream);
        const auto blas = leasehold::cublas(stream);
        if (on_gpu()) {
            const auto launch = look_up<int(cudaStream_t, void (*)(void *), void *)>("cuLaunchHostFunc");
            OK(launch(stream, [](void *) { sleep(3); }, nullptr));
        } else {
            look_up<void(const char *, uint64_t)>("test_driver_delay")("cublasSgemm", 3000000);
        }
        has_begun = true;
        OK(product.launch(blas));
        OK(cudaStreamSynchronize(stream));
        has_ended = true;
    }).detach();
    wait_until([] { return has_begun.load(); });
}

}  // namespace

CASE(an_exit_waits_for_a_long_call_on_a_created_stream) {
    return_during_a_long_call([] { return new_stream(); });
}

CASE(an_exit_waits_for_a_long_call_on_a_per_thread_stream) {
    return_during_a_long_call([] { return cudaStreamPerThread; });
}

CASE(the_process_goes_on_when_only_its_main_thread_ends) {
    CHECK(leasehold::cublas(nullptr));
    std::thread([](pthread_t main_thread) {
        OK(pthread_join(main_thread, nullptr));
        Product().run(nullptr);
        _exit(0);
    }, pthread_self()).detach();
    pthread_exit(nullptr);
}

CASE(any_thread_may_exit_after_prepare_exit) {
    auto *const workers = start_workers(OnRefusal::Return);
    on_another_thread([workers] {
        OK(leasehold_prepare_exit(-1));
        join(workers);
        std::exit(0);
    });
    CHECK(false);
}

CASE(prepare_exit_reports_a_lease_that_outlasts_it) {
    const Holder holder(leasehold_cublas());
    CHECK_IS(leasehold_prepare_exit(10), LEASEHOLD_TIMED_OUT);
}

CASE(a_shutdown_destroys_every_handle_and_is_final) {
    static int closes = 0;
    OK(leasehold_on_close(new_context(), [](void *) { ++closes; }, nullptr, nullptr));
    auto blas = leasehold::cublas(nullptr);
    CHECK_IS(leasehold_shutdown(), LEASEHOLD_WOULD_DEADLOCK);
    OK(blas.release());
    OK(leasehold_shutdown());
    CHECK_IS(closes, 1);
    CHECK_IS(leasehold::cublas(nullptr, std::nothrow).status(), LEASEHOLD_SHUT_DOWN);
    if (!on_gpu()) CHECK_IS(counter("live_handles"), 0);
}

CASE(a_waiter_that_a_shutdown_refuses_keeps_its_context) {
    const leasehold_config config = config_with(LEASEHOLD_SHARED);
    OK(leasehold_set_default(leasehold_cublas(), &config));
    const cudaStream_t stream = new_stream();
    std::thread closer;
    {
        const Holder holder(leasehold_cublas(), stream);
        std::thread waiter([stream] {
            const CUcontext own = new_context();
            CHECK_IS(leasehold::cublas(stream, std::nothrow).status(), LEASEHOLD_CLOSED);
            CHECK(current_context() == own);
        });
        wait_until([] { return counts_of(nullptr).waits == 1; });
        closer = std::thread([] { OK(leasehold_shutdown()); });
        waiter.join();
    }
    closer.join();
}

namespace {

// It is made before CUDA starts, and so is destroyed after CUDA's own exit handlers have run.
struct OutlivesMain {
    leasehold::lease<cublasHandle_t> lease;
    ~OutlivesMain() {
        if (!lease) return;
        CHECK_IS(leasehold::cublas(nullptr, std::nothrow).status(), LEASEHOLD_SHUT_DOWN);
        CHECK_IS(leasehold_warm_up(leasehold_cublas(), nullptr, 1), LEASEHOLD_SHUT_DOWN);
        OK(lease.release());
        OK(leasehold_trim(nullptr, nullptr, nullptr));
        OK(leasehold_stream_done(nullptr));
        OK(leasehold_close(nullptr, -1));
    }
} outlives_main;

}  // namespace

CASE(after_main_a_lease_is_refused_and_the_rest_is_harmless) {
    outlives_main.lease = leasehold::cublas(new_stream());
    Product().run(nullptr);
}
