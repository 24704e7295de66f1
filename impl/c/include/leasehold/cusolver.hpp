// cuSOLVER for Leasehold, in C++.

#ifndef LEASEHOLD_CUSOLVER_HPP
#define LEASEHOLD_CUSOLVER_HPP

#include <leasehold/cusolver.h>
#include <leasehold/leasehold.hpp>

namespace leasehold {

// cusolver(stream, flags = 0) leases a handle as leasehold_acquire does, or throws leasehold::error.
// cusolver(stream, std::nothrow, flags = 0) returns an empty lease instead of throwing.
LEASEHOLD_BOTH_FORMS_(cusolver, cusolverDnHandle_t)

}  // namespace leasehold

#endif
