// cuBLAS for Leasehold, in C++.

#ifndef LEASEHOLD_CUBLAS_HPP
#define LEASEHOLD_CUBLAS_HPP

#include <leasehold/cublas.h>
#include <leasehold/leasehold.hpp>

namespace leasehold {

// cublas(stream, flags = 0) leases a handle as leasehold_acquire does, or throws leasehold::error.
// cublas(stream, std::nothrow, flags = 0) returns an empty lease instead of throwing.
LEASEHOLD_BOTH_FORMS_(cublas, cublasHandle_t)

}  // namespace leasehold

#endif
