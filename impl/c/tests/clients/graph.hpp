// Graphs, and the handles that are set aside for them.

#ifndef GRAPH_HPP
#define GRAPH_HPP

#include "support.hpp"

// The instance of a graph. The graph itself is destroyed at once.
class Graph {
public:
    template <class Work>
    Graph(cudaStream_t stream, Work work) {
        CUgraph graph = nullptr;
        OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
        work();
        OK(cuStreamEndCapture(stream, &graph));
        OK(cuGraphInstantiateWithFlags(&instance_, graph, 0));
        OK(cuGraphDestroy(graph));
    }
    Graph(const Graph &) = delete;
    ~Graph() { OK(cuGraphExecDestroy(instance_)); }

    void launch(cudaStream_t stream) const { OK(cuGraphLaunch(instance_, stream)); }

private:
    CUgraphExec instance_ = nullptr;
};

// The handle that `stream` gets without a wait.
inline void *handle_for(const leasehold_library &library, cudaStream_t stream) {
    const auto lease = leasehold::acquire<void *>(library, stream, LEASEHOLD_NO_WAIT);
    return lease.get();
}

inline uint64_t trim() {
    uint64_t destroyed = 0;
    OK(leasehold_trim(nullptr, nullptr, &destroyed));
    return destroyed;
}

// Trims until no handle is left, since the driver takes its time to tell that a graph is gone.
inline void trim_all() {
    wait_until([] {
        OK(cudaDeviceSynchronize());
        trim();
        return counts_of(nullptr).idle == 0;
    });
}

// Runs `work` on an empty pool under each policy that lets threads share handles.
template <class Work>
void under_each_policy(const leasehold_library &library, Work work) {
    OK(cudaFree(nullptr));
    for (const int32_t policy : {LEASEHOLD_POOLED, LEASEHOLD_SHARED}) {
        const leasehold_config config = config_with(policy);
        OK(leasehold_configure(nullptr, &library, &config));
        work();
        OK(leasehold_close(nullptr, -1));
    }
}

#endif
