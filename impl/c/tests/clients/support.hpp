// What the cases share. Each case runs in a process of its own.

#ifndef SUPPORT_HPP
#define SUPPORT_HPP

#include <cuda.h>
#include <cuda_runtime_api.h>
#include <leasehold/cublas.hpp>

#include <atomic>
#include <dlfcn.h>
#include <thread>
#include <vector>

// A case for any driver. CMakeLists.txt finds the cases by these four words at the start of a line.
#define CASE(name)                                                                                 \
    static void name();                                                                            \
    static const Registration name##_registration(#name, name);                                    \
    static void name()
// A case that needs the test driver's controls.
#define DRIVER_CASE CASE
// A case whose outcome depends on timing, and which is therefore run many times.
#define REPEATED_CASE CASE
// A case that measures the whole device, and so runs alone.
#define SERIAL_CASE CASE

struct Registration {
    Registration(const char *name, void (*run)());
};

[[noreturn]] void fail(const char *file, int line, const char *what, long long found);

#define CHECK(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition, 0))
#define CHECK_IS(value, expected) check_is(value, expected, __FILE__, __LINE__, #value " is " #expected)
// Every status in these tests is zero for success.
#define OK(status) CHECK_IS(status, 0)

inline void check_is(long long value, long long expected, const char *file, int line, const char *what) {
    if (value != expected) fail(file, line, what, value);
}

// Whether this thread's latest message contains `words`.
bool message_has(const char *words);

// Finds a function that the headers may not declare, or gives null.
template <class Function>
Function *look_up(const char *name, void *library = RTLD_DEFAULT) {
    return reinterpret_cast<Function *>(dlsym(library, name));
}

// The test driver's controls.
uint64_t counter(const char *name);
void fail_next(const char *function, uint64_t calls, int status);
bool on_gpu();

template <class Work>
void on_another_thread(Work work) {
    std::thread(work).join();
}

template <class Condition>
void wait_until(Condition condition) {
    while (!condition()) std::this_thread::yield();
}

// Another thread, which holds a lease for as long as this value lives.
class Holder {
public:
    explicit Holder(const leasehold_library *library, cudaStream_t stream = nullptr);
    ~Holder();

private:
    std::atomic<bool> holds_{false}, may_end_{false};
    std::thread thread_;
};

cudaStream_t new_stream();
// A context of the driver API, which is left current.
CUcontext new_context();
CUcontext current_context();
CUstreamCaptureMode capture_mode();
cudaStream_t stream_of(cublasHandle_t blas);
leasehold_config config_with(int32_t policy);
leasehold_counts counts_of(const leasehold_library *library, CUcontext context = nullptr);

// A product of two matrices of ones, in the current context. It is never freed.
class Product {
public:
    // A `depth` of some thousands makes cuBLAS use its workspace.
    explicit Product(int depth = 32);
    cublasStatus_t launch(cublasHandle_t blas) const;
    // Waits for `stream`, and checks and clears the result.
    void check(cudaStream_t stream) const;
    // All of it, with a lease of its own.
    void run(cudaStream_t stream) const;

private:
    int depth_;
    float *ones_, *result_;
};

// From one C file, which is compiled twice: without `--default-stream per-thread`, and with it.
extern "C" {
const leasehold_library *legacy_file_cublas(void);
const leasehold_library *per_thread_file_cublas(void);
cudaStream_t legacy_file_stream_zero(void);
cudaStream_t per_thread_file_stream_zero(void);
}

#endif
