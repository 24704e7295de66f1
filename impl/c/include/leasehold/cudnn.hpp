// cuDNN for Leasehold, in C++.

#ifndef LEASEHOLD_CUDNN_HPP
#define LEASEHOLD_CUDNN_HPP

#include <leasehold/cudnn.h>
#include <leasehold/leasehold.hpp>

namespace leasehold {

// cudnn(stream, flags = 0) leases a handle as leasehold_acquire does, or throws leasehold::error.
// cudnn(stream, std::nothrow, flags = 0) returns an empty lease instead of throwing.
LEASEHOLD_BOTH_FORMS_(cudnn, cudnnHandle_t)

}  // namespace leasehold

#endif
