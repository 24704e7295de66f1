// Leases inside and beside a graph capture.

#include "support.hpp"

namespace {

constexpr int LONG = 16384;

// Captures a product in global mode, has another thread do `beside` meanwhile, and replays the graph.
template <class Work>
void capture(cudaStream_t stream, const Product &product, Work beside) {
    CUgraph graph = nullptr;
    CUgraphExec instance = nullptr;
    OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    {
        const auto blas = leasehold::cublas(stream);
        OK(product.launch(blas));
    }
    on_another_thread(beside);
    OK(cuStreamEndCapture(stream, &graph));
    OK(cuGraphInstantiateWithFlags(&instance, graph, 0));
    OK(cuGraphLaunch(instance, stream));
    product.check(stream);
}

}  // namespace

CASE(the_capture_mode_is_relaxed_until_the_release) {
    OK(cudaFree(nullptr));
    for (const auto own : {CU_STREAM_CAPTURE_MODE_GLOBAL, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL}) {
        CUstreamCaptureMode mode = own;
        OK(cuThreadExchangeStreamCaptureMode(&mode));
        auto blas = leasehold::cublas(nullptr, LEASEHOLD_KEEP_SETTINGS);
        CHECK_IS(capture_mode(), CU_STREAM_CAPTURE_MODE_RELAXED);
        OK(blas.release());
        CHECK_IS(capture_mode(), own);
    }
}

CASE(the_first_handles_may_be_made_during_a_capture) {
    const Product captured(LONG), other(LONG);
    const cudaStream_t stream = new_stream();
    capture(new_stream(), captured, [&] {
        const auto blas = leasehold::cublas(stream);
        OK(other.launch(blas));
    });
    other.check(stream);
}

CASE(a_new_stream_at_an_old_address_spoils_no_capture) {
    const Product captured(LONG), other(LONG);
    const cudaStream_t capturing = new_stream();
    cudaStream_t stream = new_stream();
    for (int round = 0, reuses = 0; reuses < 8; ++round) {
        CHECK(round < 200);
        const cudaStream_t old = stream;
        other.run(old);
        OK(cudaStreamDestroy(old));
        stream = new_stream();
        reuses += stream == old;
        capture(capturing, captured, [&] {
            const auto blas = leasehold::cublas(stream, LEASEHOLD_KEEP_SETTINGS);
            OK(other.launch(blas));
        });
        other.check(stream);
    }
}

CASE(a_per_thread_stream_spoils_no_capture) {
#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
    const cudaStream_t own = nullptr;
#else
    const cudaStream_t own = cudaStreamPerThread;
#endif
    const Product captured(LONG), other(LONG);
    capture(cudaStreamPerThread, captured, [&] {
        const auto blas = leasehold::cublas(own);
        OK(other.launch(blas));
        OK(cudaStreamSynchronize(own));
    });
    other.check(own);
}
