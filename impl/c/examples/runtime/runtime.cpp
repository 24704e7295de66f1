// A runtime that owns a driver-API context and gives each of its threads a cuBLAS handle.
//
// It destroys the context while those threads are exiting, so a thread and the context both have a
// reason to destroy each handle. Leasehold lets exactly one of them do it, before the context goes.

#include <cuda.h>
#include <leasehold/cublas.hpp>

#include <cstdio>
#include <future>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

namespace {

void check(int status, const char *what) {
    if (status != 0) throw std::runtime_error(std::string(what) + " gave " + std::to_string(status));
}

class Runtime {
public:
    Runtime() {
        CUdevice device = 0;
        check(cuInit(0), "cuInit");
        check(cuDeviceGet(&device, 0), "cuDeviceGet");
#if CUDA_VERSION >= 13000
        check(cuCtxCreate(&context_, nullptr, 0, device), "cuCtxCreate");
#else
        check(cuCtxCreate(&context_, 0, device), "cuCtxCreate");
#endif
        leasehold_config config{};
        config.size = sizeof config;
        config.policy = LEASEHOLD_PER_THREAD;
        leasehold::check(leasehold_configure(context_, leasehold_cublas(), &config));
    }

    Runtime(const Runtime &) = delete;
    Runtime &operator=(const Runtime &) = delete;

    // The close waits for any thread that is destroying its own handle, and destroys the others.
    ~Runtime() {
        if (leasehold_close(context_, -1) == LEASEHOLD_OK) cuCtxDestroy(context_);
    }

    // Returns the dot product of `values` with itself. Any thread may call it.
    double sum_of_squares(const std::vector<double> &values) const {
        const size_t bytes = values.size() * sizeof(double);
        CUdeviceptr memory = 0;
        check(cuCtxSetCurrent(context_), "cuCtxSetCurrent");
        check(cuMemAlloc(&memory, bytes), "cuMemAlloc");
        check(cuMemcpyHtoD(memory, values.data(), bytes), "cuMemcpyHtoD");

        const auto blas = leasehold::cublas(nullptr);
        const auto *x = reinterpret_cast<const double *>(memory);
        double sum = 0;
        check(cublasDdot(blas, static_cast<int>(values.size()), x, 1, x, 1, &sum), "cublasDdot");
        check(cuMemFree(memory), "cuMemFree");
        return sum;
    }

    // Returns how many handles have been made in the context.
    uint64_t handles() const {
        leasehold_counts counts{};
        counts.size = sizeof counts;
        leasehold::check(leasehold_stats(context_, leasehold_cublas(), &counts));
        return counts.created;
    }

private:
    CUcontext context_ = nullptr;
};

// Runs one runtime from its start to its end. Returns whether every result was right.
bool run_once(unsigned thread_count) {
    std::vector<std::thread> threads;
    std::vector<std::future<double>> sums;
    bool is_right = true;
    {
        const Runtime runtime;
        for (unsigned index = 0; index < thread_count; ++index) {
            std::packaged_task<double()> task(
                [&runtime, index] { return runtime.sum_of_squares(std::vector<double>(100, index)); });
            sums.push_back(task.get_future());
            threads.emplace_back(std::move(task));
        }
        for (unsigned index = 0; index < thread_count; ++index) {
            is_right &= sums[index].get() == 100.0 * index * index;
        }
        is_right &= runtime.handles() == thread_count;
    }  // The context ends here, although no thread has been joined.
    for (std::thread &thread : threads) thread.join();
    return is_right;
}

}  // namespace

int main() {
    for (int round = 0; round < 5; ++round) {
        if (!run_once(8)) {
            std::printf("A result was wrong in round %d.\n", round);
            return 1;
        }
    }
    std::puts("Five contexts ended as their eight threads did, and every result was right.");
}
