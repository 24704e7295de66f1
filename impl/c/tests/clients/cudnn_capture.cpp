// cuDNN's handles, which can carry a capture to another stream.

#include "graph.hpp"

#include <leasehold/cudnn.hpp>

#include <list>

namespace {

void *cudnn_for(cudaStream_t stream) { return handle_for(*leasehold_cudnn(), stream); }

}  // namespace

CASE(a_captured_cudnn_handle_serves_only_its_own_stream) {
    under_each_policy(*leasehold_cudnn(), [] {
        const cudaStream_t own = new_stream();
        std::vector<cudaStream_t> others;
        while (others.size() < 40) others.push_back(new_stream());
        const Graph graph(own, [&] {
            void *const handle = cudnn_for(own);
            for (const cudaStream_t other : others) {
                CHECK(cudnn_for(other) != handle);
                CHECK(cudnn_for(own) == handle);
            }
        });
    });
}

CASE(many_graphs_from_one_stream_cost_one_cudnn_handle) {
    under_each_policy(*leasehold_cudnn(), [] {
        const cudaStream_t stream = new_stream();
        std::list<Graph> graphs;
        while (graphs.size() < 20) graphs.emplace_back(stream, [&] { cudnn_for(stream); });
        CHECK_IS(trim(), 0);
        CHECK_IS(counts_of(nullptr).idle, 1);
        // This lease ends outside a capture.
        cudnn_for(stream);
        CHECK_IS(counts_of(nullptr).created, 1);
        CHECK_IS(trim(), 1);
    });
}

DRIVER_CASE(a_cudnn_handle_comes_back_when_its_graph_or_stream_is_gone) {
    under_each_policy(*leasehold_cudnn(), [] {
        const cudaStream_t stream = new_stream();
        {
            const Graph graph(stream, [&] { cudnn_for(stream); });
            CHECK_IS(trim(), 0);
        }
        trim_all();
        const Graph graph(stream, [&] { cudnn_for(stream); });
        OK(cudaStreamDestroy(stream));
        OK(leasehold_stream_done(stream));
        CHECK_IS(trim(), 1);
    });
}

CASE(another_thread_may_end_a_cudnn_lease_in_a_capture_on_the_per_thread_stream) {
    under_each_policy(*leasehold_cudnn(), [] {
        const cudaStream_t other = new_stream();
        const Graph graph(cudaStreamPerThread, [&] {
            auto lease = leasehold::acquire<void *>(*leasehold_cudnn(), cudaStreamPerThread);
            void *const captured = lease.get();
            on_another_thread([&] { OK(lease.release()); });
            CHECK(cudnn_for(other) != captured);
        });
    });
}
