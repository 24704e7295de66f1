// Runs the case that the argument names.

#include "support.hpp"

#include <cstdio>
#include <cstring>
#include <unistd.h>

namespace {

constexpr int SIDE = 16;

struct Case {
    const char *name;
    void (*run)();
};

std::vector<Case> &cases() {
    static std::vector<Case> all;
    return all;
}

void upload(float *to, float value, size_t count) {
    const std::vector<float> values(count, value);
    OK(cudaMemcpy(to, values.data(), count * sizeof(float), cudaMemcpyHostToDevice));
    OK(cudaStreamSynchronize(nullptr));
}

float *filled(float value, size_t count) {
    void *memory = nullptr;
    OK(cudaMalloc(&memory, count * sizeof(float)));
    upload(static_cast<float *>(memory), value, count);
    return static_cast<float *>(memory);
}

}  // namespace

Registration::Registration(const char *name, void (*run)()) { cases().push_back({name, run}); }

int main(int count, char **arguments) {
    CHECK_IS(count, 2);
    for (const Case &known : cases()) {
        if (std::strcmp(known.name, arguments[1]) == 0) {
            known.run();
            return 0;
        }
    }
    fail(__FILE__, __LINE__, "the case exists", 0);
}

void fail(const char *file, int line, const char *what, long long found) {
    std::fprintf(stderr, "%s:%d: expected that %s, but found %lld. The latest message: %s\n", file, line,
                 what, found, leasehold_last_error(nullptr));
    _exit(1);
}

bool message_has(const char *words) { return std::strstr(leasehold_last_error(nullptr), words); }

uint64_t counter(const char *name) { return look_up<uint64_t(const char *)>("test_driver_counter")(name); }

void fail_next(const char *function, uint64_t calls, int status) {
    look_up<void(const char *, uint64_t, int)>("test_driver_fail")(function, calls, status);
}

bool on_gpu() { return !dlsym(RTLD_DEFAULT, "test_driver_counter"); }

Holder::Holder(const leasehold_library *library, cudaStream_t stream) {
    thread_ = std::thread([this, library, stream] {
        const auto lease = leasehold::acquire<void *>(*library, stream);
        holds_ = true;
        wait_until([this] { return may_end_.load(); });
    });
    wait_until([this] { return holds_.load(); });
}

Holder::~Holder() {
    may_end_ = true;
    thread_.join();
}

cudaStream_t new_stream() {
    cudaStream_t stream = nullptr;
    OK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    return stream;
}

CUcontext new_context() {
    CUcontext context = nullptr;
    OK(cuInit(0));
#if CUDA_VERSION >= 13000
    OK(cuCtxCreate(&context, nullptr, 0, 0));
#else
    OK(cuCtxCreate(&context, 0, 0));
#endif
    return context;
}

CUcontext current_context() {
    CUcontext context = nullptr;
    OK(cuCtxGetCurrent(&context));
    return context;
}

CUstreamCaptureMode capture_mode() {
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
    OK(cuThreadExchangeStreamCaptureMode(&mode));
    CUstreamCaptureMode restored = mode;
    OK(cuThreadExchangeStreamCaptureMode(&restored));
    return mode;
}

cudaStream_t stream_of(cublasHandle_t blas) {
    cudaStream_t stream = nullptr;
    OK(cublasGetStream(blas, &stream));
    return stream;
}

leasehold_config config_with(int32_t policy) {
    leasehold_config config{};
    config.size = sizeof config;
    config.policy = policy;
    return config;
}

leasehold_counts counts_of(const leasehold_library *library, CUcontext context) {
    leasehold_counts counts{};
    counts.size = sizeof counts;
    OK(leasehold_stats(context, library, &counts));
    return counts;
}

Product::Product(int depth)
    : depth_(depth), ones_(filled(1, SIDE * depth)), result_(filled(0, SIDE * SIDE)) {}

cublasStatus_t Product::launch(cublasHandle_t blas) const {
    const float one = 1, zero = 0;
    return cublasSgemm(blas, CUBLAS_OP_N, CUBLAS_OP_N, SIDE, SIDE, depth_, &one, ones_, SIDE, ones_,
                       depth_, &zero, result_, SIDE);
}

void Product::check(cudaStream_t stream) const {
    std::vector<float> result(SIDE * SIDE);
    OK(cudaStreamSynchronize(stream));
    OK(cudaMemcpy(result.data(), result_, result.size() * sizeof(float), cudaMemcpyDeviceToHost));
    for (const float element : result) CHECK_IS(static_cast<int>(element + 0.5f), depth_);
    upload(result_, 0, result.size());
}

void Product::run(cudaStream_t stream) const {
    const auto blas = leasehold::cublas(stream);
    OK(launch(blas));
    check(stream);
}
