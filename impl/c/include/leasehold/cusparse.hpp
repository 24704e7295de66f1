// cuSPARSE for Leasehold, in C++.

#ifndef LEASEHOLD_CUSPARSE_HPP
#define LEASEHOLD_CUSPARSE_HPP

#include <leasehold/cusparse.h>
#include <leasehold/leasehold.hpp>

namespace leasehold {

// cusparse(stream, flags = 0) leases a handle as leasehold_acquire does, or throws leasehold::error.
// cusparse(stream, std::nothrow, flags = 0) returns an empty lease instead of throwing.
LEASEHOLD_BOTH_FORMS_(cusparse, cusparseHandle_t)

}  // namespace leasehold

#endif
