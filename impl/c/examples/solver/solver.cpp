// A runtime-API solver whose many matrices share their device's one cuBLAS handle.
//
// No matrix owns a handle or knows of a context: each calls the plain function `blas()`. One object
// outlives `main`, which is where a hand-written singleton would already have been destroyed.

#include <cuda_runtime_api.h>
#include <leasehold/cublas.hpp>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <future>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

constexpr int N = 32;

void check(int status, const char *what) {
    if (status != 0) throw std::runtime_error(std::string(what) + " gave " + std::to_string(status));
}

// The current device's handle, on the default stream, for as long as the result is kept.
leasehold::lease<cublasHandle_t> blas() { return leasehold::cublas(nullptr); }

using DeviceArray = std::unique_ptr<double, decltype(&cudaFree)>;

DeviceArray upload(const std::vector<double> &values) {
    const size_t bytes = values.size() * sizeof(double);
    void *memory = nullptr;
    check(cudaMalloc(&memory, bytes), "cudaMalloc");
    DeviceArray array(static_cast<double *>(memory), &cudaFree);
    check(cudaMemcpy(memory, values.data(), bytes, cudaMemcpyHostToDevice), "cudaMemcpy");
    return array;
}

double dot(const DeviceArray &x, const DeviceArray &y) {
    const auto handle = blas();
    double result = 0;
    check(cublasDdot(handle, N, x.get(), 1, y.get(), 1, &result), "cublasDdot");
    return result;
}

// y = a x + b y
void combine(double a, const DeviceArray &x, double b, const DeviceArray &y) {
    const auto handle = blas();
    check(cublasDscal(handle, N, &b, y.get(), 1), "cublasDscal");
    check(cublasDaxpy(handle, N, &a, x.get(), 1, y.get(), 1), "cublasDaxpy");
}

// A symmetric matrix with `diagonal` on its diagonal, and ones elsewhere.
class Matrix {
public:
    explicit Matrix(double diagonal) : elements_(upload(make_elements(diagonal))) {}

    // Solves A x = b by conjugate gradients.
    std::vector<double> solve(const std::vector<double> &b) const {
        std::vector<double> solution(N);
        const DeviceArray x = upload(solution), product = upload(solution);
        const DeviceArray residual = upload(b), direction = upload(b);
        double error = dot(residual, residual);
        for (int round = 0; round < N && error > 1e-20; ++round) {
            multiply(direction, product);
            const double step = error / dot(direction, product), previous = error;
            combine(step, direction, 1, x);
            combine(-step, product, 1, residual);
            error = dot(residual, residual);
            combine(1, residual, error / previous, direction);
        }
        check(cudaMemcpy(solution.data(), x.get(), N * sizeof(double), cudaMemcpyDeviceToHost),
              "cudaMemcpy");
        return solution;
    }

private:
    static std::vector<double> make_elements(double diagonal) {
        std::vector<double> elements(N * N, 1);
        for (int row = 0; row < N; ++row) elements[row * N + row] = diagonal;
        return elements;
    }

    void multiply(const DeviceArray &x, const DeviceArray &y) const {
        const auto handle = blas();
        const double one = 1, zero = 0;
        check(cublasDgemv(handle, CUBLAS_OP_N, N, N, &one, elements_.get(), N, x.get(), 1, &zero,
                          y.get(), 1),
              "cublasDgemv");
    }

    DeviceArray elements_;
};

// Solves a system whose solution is 0, 1, 2 and so on. Returns whether it found that.
bool solves(double diagonal) {
    std::vector<double> b(N);
    for (int row = 0; row < N; ++row) b[row] = N * (N - 1) / 2 + (diagonal - 1) * row;
    const std::vector<double> x = Matrix(diagonal).solve(b);
    bool is_right = true;
    for (int row = 0; row < N; ++row) is_right &= std::abs(x[row] - row) < 1e-6;
    return is_right;
}

// It is destroyed after `main`, when CUDA may be gone. A lease is then refused, and a trim is harmless.
struct Finisher {
    ~Finisher() {
        const auto handle = leasehold::cublas(nullptr, std::nothrow);
        const bool is_refused = handle.status() == LEASEHOLD_SHUT_DOWN;
        if (!is_refused || leasehold_trim(nullptr, nullptr, nullptr) != LEASEHOLD_OK) std::_Exit(1);
        std::puts("After main, a lease was refused and a trim did no harm.");
    }
} finisher;

}  // namespace

int main() {
    leasehold_config config{};
    config.size = sizeof config;
    config.policy = LEASEHOLD_SHARED;
    leasehold::check(leasehold_set_default(leasehold_cublas(), &config));

    std::vector<std::future<bool>> results;
    for (int index = 0; index < 40; ++index) {
        results.push_back(std::async(std::launch::async, solves, 2.0 + index));
    }
    int solved = 0;
    for (std::future<bool> &result : results) solved += result.get();

    leasehold_counts counts{};
    counts.size = sizeof counts;
    leasehold::check(leasehold_stats(nullptr, leasehold_cublas(), &counts));
    std::printf("Systems solved: %d of 40. Handles made: %d.\n", solved, static_cast<int>(counts.created));
    return solved == 40 && counts.created == 1 ? 0 : 1;
}
