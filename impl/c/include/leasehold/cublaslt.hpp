// cuBLASLt for Leasehold, in C++.

#ifndef LEASEHOLD_CUBLASLT_HPP
#define LEASEHOLD_CUBLASLT_HPP

#include <leasehold/cublaslt.h>
#include <leasehold/leasehold.hpp>

namespace leasehold {

// cublaslt(stream, flags = 0) leases a handle as leasehold_acquire does, or throws leasehold::error.
// cublaslt(stream, std::nothrow, flags = 0) returns an empty lease instead of throwing.
LEASEHOLD_BOTH_FORMS_(cublaslt, cublasLtHandle_t)

}  // namespace leasehold

#endif
