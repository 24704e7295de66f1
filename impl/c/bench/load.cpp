// The C++ contenders of the GPU benchmark's sweep and load rows. The benchmark's harness supplies the
// threads and the streams, and calls these functions with the context current.

#include <leasehold/cublas.hpp>

#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <mutex>
#include <thread>

// What a thread does while it has a handle: a GEMM, unless `side` is 0, and then a sleep.
struct job {
    cudaStream_t stream;
    const float *input;
    float *output;
    int64_t sleep_ns;
    int32_t side;
};

// A handle that Leasehold does not know. The padding keeps two mutexes off one cache line.
struct plain {
    std::mutex mutex;
    cublasHandle_t blas = nullptr;
    cudaStream_t stream = nullptr;
    char padding[128];
};

namespace {

using std::chrono::nanoseconds;
using std::chrono::steady_clock;

constexpr int64_t failed = -1;

// Does the job with a handle that was asked for at `asked`. Returns the nanoseconds of that wait.
int64_t act(cublasHandle_t blas, const job &work, steady_clock::time_point asked) {
    const nanoseconds wait = steady_clock::now() - asked;
    const float one = 1, zero = 0;
    const int side = work.side;
    if (side && cublasSgemm(blas, CUBLAS_OP_N, CUBLAS_OP_N, side, side, side, &one, work.input, side,
                            work.input, side, &zero, work.output, side)) {
        return failed;
    }
    if (work.sleep_ns) std::this_thread::sleep_for(nanoseconds(work.sleep_ns));
    return wait.count();
}

bool bind(plain &handle, cudaStream_t stream) {
    handle.stream = stream;
    return cublasSetStream(handle.blas, stream) == CUBLAS_STATUS_SUCCESS;
}

int32_t slow_create(void **handle) {
    std::this_thread::sleep_for(std::chrono::milliseconds(15));
    *handle = new char;
    return 0;
}

int32_t slow_prepare(void *, leasehold_stream, int32_t) { return 0; }

int32_t slow_destroy(void *handle) {
    delete static_cast<char *>(handle);
    return 0;
}

}  // namespace

extern "C" {

// A cap of 0 leaves the default policy.
void empty_pool(uint32_t cap) noexcept {
    leasehold::check(leasehold_close(nullptr, -1));
    if (cap == 0) return;
    leasehold_config config{};
    config.size = sizeof config;
    if (cap == 1) {
        config.policy = LEASEHOLD_SHARED;
    } else {
        config.cap = cap;
    }
    leasehold::check(leasehold_configure(nullptr, leasehold_cublas(), &config));
}

uint64_t pool_handles() noexcept {
    leasehold_counts counts{};
    counts.size = sizeof counts;
    leasehold::check(leasehold_stats(nullptr, leasehold_cublas(), &counts));
    return counts.created - counts.destroyed;
}

plain *create_plain() noexcept {
    plain *handle = new plain();
    if (cublasCreate(&handle->blas)) std::abort();
    return handle;
}

void destroy_plain(plain *handle) noexcept {
    if (cublasDestroy(handle->blas)) std::abort();
    delete handle;
}

int64_t run_leased(const job *work) noexcept {
    const auto asked = steady_clock::now();
    const auto blas = leasehold::cublas(work->stream, std::nothrow);
    return blas ? act(blas, *work, asked) : failed;
}

int64_t run_locked(plain *handle, const job *work) noexcept {
    const auto asked = steady_clock::now();
    const std::lock_guard<std::mutex> lock(handle->mutex);
    return bind(*handle, work->stream) ? act(handle->blas, *work, asked) : failed;
}

int64_t run_owned(plain *handle, const job *work) noexcept {
    const auto asked = steady_clock::now();
    if (handle->stream != work->stream && !bind(*handle, work->stream)) return failed;
    return act(handle->blas, *work, asked);
}

void with_lease(cudaStream_t stream, void (*during)(void *, uintptr_t), void *data) noexcept {
    const auto blas = leasehold::cublas(stream);
    during(data, reinterpret_cast<uintptr_t>(blas.get()));
}

void lease_and_trim_slow_library(cudaStream_t stream) noexcept {
    static const leasehold_library slow = {
        sizeof(leasehold_library), "slow", nullptr, 0, slow_create, slow_prepare, slow_destroy,
        0, 0, 0, nullptr, 0};
    leasehold::acquire<void *>(slow, stream);
    leasehold::check(leasehold_trim(nullptr, &slow, nullptr));
}
}
