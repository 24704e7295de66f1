// Detached workers that only take leases. One that was refused before the process had gone would throw, and so abort it.

#include <cuda_runtime_api.h>
#include <leasehold/cublas.hpp>

#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <dlfcn.h>
#include <random>
#include <thread>

extern "C" int32_t own_create(void **handle);
extern "C" void own_work(void);

namespace {

constexpr int WORKERS = 6;

std::atomic<int> started{0};
std::atomic<bool> is_ending{false};

void check(int status, const char *what) {
    if (status == 0) return;
    std::fprintf(stderr, "%s gave %d\n", what, status);
    std::abort();
}

void call_own_library(cudaStream_t stream) {
    leasehold_library own = {};
    own.size = sizeof own;
    own.name = "own";
    own.identity = own_work;
    own.create = own_create;
    own.prepare = [](void *, leasehold_stream, int32_t) { return 0; };
    own.destroy = [](void *) { return 0; };
    own.device_memory = -1;
    leasehold_lease lease = {};
    check(leasehold_acquire(&own, stream, 0, &lease), "a lease");
    own_work();
    check(leasehold_release(&lease), "a release");
}

// The values do not matter. `memory` has room for two matrices.
void multiply(cudaStream_t stream, float *memory, int side) {
    const float one = 1, zero = 0;
    const auto blas = leasehold::cublas(stream);
    check(cublasSgemm(blas, CUBLAS_OP_N, CUBLAS_OP_N, side, side, side, &one, memory, side, memory, side, &zero,
                      memory + side * side, side), "a GEMM");
}

// Has the test driver show the faults that a GPU has. Returns false on a GPU.
bool slow_down_the_test_driver() {
    const auto watch = reinterpret_cast<void (*)()>(dlsym(RTLD_DEFAULT, "test_driver_watch_thread_ends"));
    const auto delay = reinterpret_cast<void (*)(const char *, uint64_t)>(dlsym(RTLD_DEFAULT, "test_driver_delay"));
    if (!watch || !delay) return false;
    watch();
    delay("cublasSgemm", 2000);
    return true;
}

}  // namespace

// Returns at a moment that the seed chooses, once each worker has made a call. Bit 1 of the seed chooses the
// per-thread stream, and bit 2 the user's own library. Two of the workers end just as the process does.
extern "C" void run_workers(unsigned seed) {
    const int side = slow_down_the_test_driver() ? 8 : 256;
    for (int index = 0; index < WORKERS; ++index) {
        cudaStream_t stream = cudaStreamPerThread;
        void *memory = nullptr;
        check(cudaMalloc(&memory, 2 * sizeof(float) * side * side), "cudaMalloc");
        if (!(seed & 2)) check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "a new stream");
        std::thread([=] {
            for (bool is_first = true; index >= 2 || !is_ending; is_first = false) {
                seed & 4 ? call_own_library(stream) : multiply(stream, static_cast<float *>(memory), side);
                started += is_first;
            }
        }).detach();
    }
    while (started < WORKERS) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    std::mt19937 random(seed);
    std::this_thread::sleep_for(std::chrono::microseconds(random() % 20000));
    is_ending = true;
    std::this_thread::sleep_for(std::chrono::microseconds(1u << random() % 13));
}
