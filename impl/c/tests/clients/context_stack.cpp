// What leases leave on the thread's stack of contexts.

#include "support.hpp"

namespace {

// The current context comes first.
std::vector<CUcontext> context_stack() {
    std::vector<CUcontext> stack;
    while (current_context()) {
        stack.push_back(nullptr);
        OK(cuCtxPopCurrent(&stack.back()));
    }
    for (size_t index = stack.size(); index-- > 0;) OK(cuCtxPushCurrent(stack[index]));
    return stack;
}

}  // namespace

CASE(a_lease_that_is_reassigned_over_two_contexts_does_not_grow_the_stack) {
    CUcontext contexts[2];
    cudaStream_t streams[2];
    for (int index = 0; index < 2; ++index) {
        contexts[index] = new_context();
        streams[index] = new_stream();
    }
    const std::vector<CUcontext> before = context_stack();
    leasehold::lease<cublasHandle_t> lease;
    for (int round = 0; round < 201; ++round) {
        // The new lease begins before the old one ends.
        lease = leasehold::cublas(streams[round % 2]);
        CHECK(current_context() == contexts[round % 2]);
        CHECK(context_stack().size() <= before.size() + 2);
    }
    OK(lease.release());
    CHECK(context_stack() == before);
}

CASE(a_context_that_the_program_sets_during_a_lease_stays_current) {
    const CUcontext leased = new_context();
    const cudaStream_t stream = new_stream();
    const CUcontext chosen = new_context(), other = new_context();
    const size_t depth = context_stack().size();
    for (const CUcontext first : {other, leased}) {
        OK(cuCtxSetCurrent(first));
        auto blas = leasehold::cublas(stream);
        CHECK(current_context() == leased);
        OK(cuCtxSetCurrent(chosen));
        OK(blas.release());
        CHECK(current_context() == chosen);
        CHECK_IS(context_stack().size(), depth);
    }
}
