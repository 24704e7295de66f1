// Threads that are busy while the process exits.

#ifndef WORKERS_HPP
#define WORKERS_HPP

#include "support.hpp"

constexpr int WORKERS = 6;

enum class OnRefusal { Throw, Return };

// A lease that the exit overtakes finds its context closed. Every later one is told of the exit.
inline void check_refusal(leasehold_status status, cudaStream_t stream) {
    if (status == LEASEHOLD_CLOSED) status = leasehold::cublas(stream, std::nothrow).status();
    CHECK_IS(status, LEASEHOLD_SHUT_DOWN);
}

// Starts threads that multiply until they are refused, and returns once each has done so once.
inline std::vector<std::thread> *start_workers(OnRefusal on_refusal) {
    static auto *const workers = new std::vector<std::thread>;
    static std::atomic<int> started{0};
    for (int index = 0; index < WORKERS; ++index) {
        const cudaStream_t stream = index % 2 == 0 ? nullptr : new_stream();
        workers->emplace_back([on_refusal, stream, product = Product()] {
            for (bool is_first = true;; is_first = false) {
                const auto blas = on_refusal == OnRefusal::Throw
                                      ? leasehold::cublas(stream)
                                      : leasehold::cublas(stream, std::nothrow);
                if (!blas) return check_refusal(blas.status(), stream);
                OK(product.launch(blas));
                started += is_first;
            }
        });
    }
    wait_until([] { return started == WORKERS; });
    return workers;
}

#endif
