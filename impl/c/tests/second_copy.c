/* A plugin with a private copy of libleasehold. */

#include <leasehold/leasehold.h>

leasehold_status second_copy_acquire(const leasehold_library *library, leasehold_stream stream,
                                     uint32_t flags, leasehold_lease *lease) {
    return leasehold_acquire(library, stream, flags, lease);
}

leasehold_status second_copy_release(leasehold_lease *lease) { return leasehold_release(lease); }
