/* The C of docs/c.md, word for word. */

#include <leasehold/cublas.h>

int scale(cudaStream_t stream, int n, double by, double *x) {
    leasehold_lease lease = {0};
    if (leasehold_acquire(leasehold_cublas(), stream, 0, &lease) != LEASEHOLD_OK) return -1;
    const int status = cublasDscal(lease.handle, n, &by, x, 1);
    leasehold_release(&lease);
    return status;
}
