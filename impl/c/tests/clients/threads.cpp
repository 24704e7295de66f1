// Leases on fibers, on threads that are cancelled, and on threads that are ending.

#include "support.hpp"

#include <pthread.h>
#include <ucontext.h>

namespace {

using Blas = leasehold::lease<cublasHandle_t>;

// Holds a lease from its first run to its second.
class Fiber {
public:
    Fiber(cudaStream_t stream, const Product &product) : stream_(stream), product_(product) {
        OK(getcontext(&own_));
        own_.uc_stack.ss_sp = stack_.data();
        own_.uc_stack.ss_size = stack_.size();
        own_.uc_link = &caller_;
        makecontext(&own_, body, 0);
    }

    void run() {
        starting = this;
        OK(swapcontext(&caller_, &own_));
    }

private:
    static void body() {
        Fiber &self = *starting;
        Blas blas = leasehold::cublas(self.stream_, LEASEHOLD_NO_WAIT);
        OK(swapcontext(&self.own_, &self.caller_));
        OK(self.product_.launch(blas));
        self.product_.check(self.stream_);
        OK(blas.release());
    }

    static Fiber *starting;
    cudaStream_t stream_;
    const Product &product_;
    std::vector<char> stack_ = std::vector<char>(1 << 20);
    ucontext_t own_, caller_;
};

Fiber *Fiber::starting;

void release_elsewhere(Blas &blas) {
    on_another_thread([&] {
        OK(blas.release());
        CHECK(!current_context());
        CHECK_IS(capture_mode(), CU_STREAM_CAPTURE_MODE_GLOBAL);
    });
}

std::atomic<int> callbacks{0};

int32_t cancellation_point() {
    pthread_testcancel();
    ++callbacks;
    return 0;
}

// Each of its functions is a cancellation point.
leasehold_library cancellable() {
    leasehold_library library{};
    library.size = sizeof library;
    library.name = "cancellable";
    library.create = [](void **) { return cancellation_point(); };
    library.prepare = [](void *, leasehold_stream, int32_t) { return cancellation_point(); };
    library.destroy = [](void *) { return cancellation_point(); };
    return library;
}

// Runs `work` on a thread that `beside` cancels, and checks that the request waits until `work` is over.
template <class Work, class Beside>
void is_cancelled_after(Work work, Beside beside) {
    static bool is_over;
    is_over = false;
    const auto run = [](void *given) -> void * {
        (*static_cast<Work *>(given))();
        is_over = true;
        pthread_testcancel();
        return nullptr;
    };
    pthread_t thread;
    void *result = nullptr;
    OK(pthread_create(&thread, nullptr, run, &work));
    beside(thread);
    OK(pthread_join(thread, &result));
    CHECK(is_over && result == PTHREAD_CANCELED);
}

}  // namespace

CASE(fibers_resume_on_another_thread_with_their_leases) {
    const cudaStream_t stream = new_stream();
    const Product product;
    const CUcontext leased = current_context(), home = new_context();
    std::vector<Fiber> fibers;
    fibers.reserve(24);
    while (fibers.size() < 24) fibers.emplace_back(stream, product), fibers.back().run();
    CHECK_IS(counts_of(nullptr, leased).leased, 24);
    on_another_thread([&] {
        OK(cuCtxSetCurrent(leased));
        for (Fiber &fiber : fibers) fiber.run();
    });
    CHECK_IS(counts_of(nullptr, leased).idle, 24);
    CHECK(current_context() == home);
    CHECK_IS(capture_mode(), CU_STREAM_CAPTURE_MODE_GLOBAL);
    OK(leasehold_close(leased, -1));
}

CASE(any_next_call_restores_the_thread_whose_lease_another_has_ended) {
    const cudaStream_t stream = new_stream();
    const CUcontext home = new_context();
    void (*const calls[])() = {
        [] { leasehold_version(); },
        [] { leasehold_last_error(nullptr); },
        [] { leasehold_release(nullptr); },
        [] { CHECK(leasehold::cublas(nullptr)); },
        [] { OK(leasehold_close(nullptr, -1)); },
        [] { OK(leasehold_shutdown()); },
    };
    for (const auto call : calls) {
        Blas blas = leasehold::cublas(stream);
        release_elsewhere(blas);
        call();
        CHECK(current_context() == home);
        CHECK_IS(capture_mode(), CU_STREAM_CAPTURE_MODE_GLOBAL);
    }
}

CASE(a_late_restore_spares_newer_leases_and_the_programs_choices) {
    const cudaStream_t first = new_stream();
    const CUcontext of_second = new_context();
    const cudaStream_t second = new_stream();
    const CUcontext chosen = new_context(), home = new_context();
    Blas older = leasehold::cublas(first), newer = leasehold::cublas(second);
    release_elsewhere(older);
    leasehold_version();
    CHECK(current_context() == of_second);
    CHECK_IS(capture_mode(), CU_STREAM_CAPTURE_MODE_RELAXED);
    OK(newer.release());
    CHECK(current_context() == home);
    CHECK_IS(capture_mode(), CU_STREAM_CAPTURE_MODE_GLOBAL);

    older = leasehold::cublas(first);
    release_elsewhere(older);
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
    OK(cuThreadExchangeStreamCaptureMode(&mode));
    OK(cuCtxSetCurrent(chosen));
    leasehold_version();
    CHECK(current_context() == chosen);
    CHECK_IS(capture_mode(), CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
}

CASE(a_late_restore_may_follow_the_end_of_the_leases_context) {
    const CUcontext leased = new_context();
    const cudaStream_t stream = new_stream();
    const CUcontext home = new_context();
    Blas blas = leasehold::cublas(stream);
    on_another_thread([&] {
        OK(blas.release());
        OK(leasehold_close(leased, -1));
        OK(cuCtxDestroy(leased));
    });
    leasehold_version();
    CHECK(current_context() == home);
}

CASE(a_call_from_a_callback_restores_nothing) {
    static Blas outer;
    const cudaStream_t stream = new_stream();
    static const CUcontext leased = current_context();
    const CUcontext home = new_context();
    leasehold_library library = cancellable();
    library.prepare = [](void *, leasehold_stream, int32_t) -> int32_t {
        release_elsewhere(outer);
        leasehold_version();
        return current_context() != leased || capture_mode() != CU_STREAM_CAPTURE_MODE_RELAXED;
    };
    outer = leasehold::cublas(stream);
    CHECK(leasehold::acquire<void *>(library, stream));
    CHECK(current_context() == home);
}

CASE(a_waiter_is_cancelled_after_its_call_has_returned) {
    const leasehold_library library = cancellable();
    const leasehold_config config = config_with(LEASEHOLD_SHARED);
    OK(leasehold_set_default(&library, &config));
    auto held = leasehold::acquire<void *>(library, nullptr);
    const auto acquire_and_leak = [&] {
        leasehold_lease lease{};
        OK(leasehold_acquire(&library, nullptr, 0, &lease));
    };
    is_cancelled_after(acquire_and_leak, [&](pthread_t waiter) {
        wait_until([] { return counts_of(nullptr).waits == 1; });
        OK(pthread_cancel(waiter));
        OK(held.release());
    });
    CHECK_IS(counts_of(nullptr).idle, 1);
}

CASE(no_call_is_a_cancellation_point) {
    const auto work = [] {
        leasehold::pool<void *> pool(cancellable());
        OK(pthread_cancel(pthread_self()));
        for (int round = 0; round < 2; ++round) CHECK(pool.acquire(nullptr));
        OK(leasehold_trim(nullptr, nullptr, nullptr));
        auto last = pool.acquire(nullptr);
        pool = {};
        OK(last.release());
    };
    is_cancelled_after(work, [](pthread_t) {});
    // Two handles were created and destroyed, and three leases prepared.
    CHECK_IS(callbacks, 2 + 2 + 3);
}

CASE(a_request_to_cancel_spoils_no_threads_end) {
    const leasehold::pool<void *> pool(cancellable(), config_with(LEASEHOLD_PER_THREAD));
    on_another_thread([&] {
        CHECK(pool.acquire(nullptr));
        OK(pthread_cancel(pthread_self()));
    });
    CHECK_IS(counts_of(nullptr).destroyed, 1);
}

// Lost host memory shows under the sanitizer.
CASE(a_threads_only_lease_may_be_in_a_keys_destructor) {
    pthread_key_t key;
    OK(pthread_key_create(&key, [](void *pool) {
        CHECK(static_cast<leasehold::pool<void *> *>(pool)->acquire(nullptr));
    }));
    for (const int32_t policy : {LEASEHOLD_POOLED, LEASEHOLD_PER_THREAD}) {
        leasehold::pool<void *> pool(*leasehold_cublas(), config_with(policy));
        for (int round = 0; round < 200; ++round) {
            on_another_thread([&] { OK(pthread_setspecific(key, &pool)); });
        }
        const leasehold_counts counts = counts_of(pool.library());
        CHECK_IS(counts.leased, 0);
        CHECK_IS(counts.destroyed, policy == LEASEHOLD_PER_THREAD ? 200 : 0);
        if (policy == LEASEHOLD_PER_THREAD) CHECK_IS(counts.idle, 0);
    }
}
