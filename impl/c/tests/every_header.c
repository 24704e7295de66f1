/* Every header, in C or in C++. It uses few of their functions, and the others may cause no warning. */

#ifdef __cplusplus
#include <leasehold/cublas.hpp>
#include <leasehold/cublaslt.hpp>
#include <leasehold/cudnn.hpp>
#include <leasehold/cusolver.hpp>
#include <leasehold/cusparse.hpp>

bool has_handle(cudaStream_t stream) { return static_cast<bool>(leasehold::cublas(stream, std::nothrow)); }

template class leasehold::pool<cublasHandle_t>;
#else
#include <leasehold/cublas.h>
#include <leasehold/cublaslt.h>
#include <leasehold/cudnn.h>
#include <leasehold/cusolver.h>
#include <leasehold/cusparse.h>

leasehold_status acquire(leasehold_lease *lease) { return leasehold_acquire(leasehold_cublas(), 0, 0, lease); }
#endif
