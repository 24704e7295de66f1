// The presets for cuSOLVER, cuSPARSE and cuDNN.

#include "restored.hpp"

#include <leasehold/cudnn.hpp>
#include <leasehold/cusolver.hpp>
#include <leasehold/cusparse.hpp>

CASE(each_preset_binds_its_stream_and_destroys_its_handles) {
    for (const cudaStream_t stream : {new_stream(), cudaStreamPerThread}) {
        const auto solver = leasehold::cusolver(stream);
        const auto sparse = leasehold::cusparse(stream);
        const auto dnn = leasehold::cudnn(stream);
        cudaStream_t bound[3] = {};
        OK(cusolverDnGetStream(solver, &bound[0]));
        OK(cusparseGetStream(sparse, &bound[1]));
        OK(cudnnGetStream(dnn, &bound[2]));
        for (const cudaStream_t each : bound) CHECK(each == stream);
    }
    OK(leasehold_trim(nullptr, nullptr, nullptr));
    CHECK_IS(counts_of(nullptr).destroyed, 6);
    OK(counts_of(nullptr).last_status);
}

CASE(cusolver_and_cusparse_settings_are_restored) {
    are_restored(leasehold_cusparse(), cusparse_settings);
    are_restored(leasehold_cusolver(), cusolver_settings);
}

DRIVER_CASE(cusolver_keeps_its_workspace_for_a_private_stream) {
    const cudaStream_t stream = new_stream();
    fail_next("cusolverDnCreate", 1, 7);
    CHECK_IS(leasehold::cusolver(stream, std::nothrow).status(), LEASEHOLD_VENDOR);
    CHECK_IS(counter("live_streams"), 1);
    auto solver = leasehold::cusolver(stream);
    CHECK(!look_up<void *(void *)>("test_driver_workspace")(solver.get()));
    CHECK_IS(counter("live_streams"), 2);
    OK(solver.release());
    OK(leasehold_close(nullptr, -1));
    CHECK_IS(counter("live_streams"), 1);
}

DRIVER_CASE(a_create_keeps_its_private_stream_through_a_create_inside_it) {
    leasehold_library outer{};
    outer.size = sizeof outer;
    outer.name = "outer";
    outer.create = [](void **handle) -> int32_t {
        leasehold_stream before = nullptr, after = nullptr;
        OK(leasehold_private_stream(&before));
        CHECK(leasehold::cusolver(nullptr));
        OK(leasehold_private_stream(&after));
        CHECK(after == before);
        return *handle = before, 0;
    };
    outer.prepare = [](void *, leasehold_stream, int32_t) -> int32_t { return 0; };
    outer.destroy = [](void *) -> int32_t { return 0; };
    CHECK(leasehold::acquire<void *>(outer, nullptr));
    CHECK_IS(counter("live_streams"), 2);
    OK(leasehold_close(nullptr, -1));
    CHECK_IS(counter("live_streams"), 0);
}
