// Leases that end with their scope, for C++14. <leasehold/cublas.hpp> and its neighbours add a function
// for each library. For everything else, call the functions of <leasehold/leasehold.h>.

#ifndef LEASEHOLD_LEASEHOLD_HPP
#define LEASEHOLD_LEASEHOLD_HPP

#include <leasehold/leasehold.h>

#include <new>
#include <stdexcept>
#include <utility>

namespace leasehold {

// A failure, with its message in what().
class error : public std::runtime_error {
public:
    // Takes its details from the calling thread's latest failure, which gave `status`.
    explicit error(leasehold_status status)
        : std::runtime_error(leasehold_last_error(nullptr)), status_(status) {
        leasehold_last_error(&vendor_status_);
    }

    // Returns one of the LEASEHOLD_ statuses.
    leasehold_status status() const noexcept { return status_; }

    // Returns what the driver or library returned, or 0 if the failure was not theirs.
    int32_t vendor_status() const noexcept { return vendor_status_; }

private:
    leasehold_status status_;
    int32_t vendor_status_ = 0;
};

// The exclusive use of one handle, or an empty value. It belongs to the thread that acquired it. If
// another thread destroys it, the handle stays leased until its own thread ends.
template <class Handle>
class lease {
public:
    // An empty lease.
    lease() noexcept = default;

    // Takes over a lease from leasehold_acquire, together with the status of that call.
    explicit lease(const leasehold_lease &raw, leasehold_status status = LEASEHOLD_OK) noexcept
        : raw_(raw), status_(status) {}

    // Leaves `other` empty.
    lease(lease &&other) noexcept
        : raw_(std::exchange(other.raw_, leasehold_lease{})), status_(other.status_) {}

    // Ends this lease, takes over `other` and leaves that empty.
    lease &operator=(lease &&other) noexcept {
        lease taken(std::move(other));
        std::swap(raw_, taken.raw_);
        status_ = taken.status_;
        return *this;
    }

    // Ends the lease.
    ~lease() { release(); }

    // Ends the lease now. Returns the status of leasehold_release, and is empty after LEASEHOLD_OK.
    leasehold_status release() noexcept { return *this ? leasehold_release(&raw_) : LEASEHOLD_OK; }

    // Returns the handle, which is null if the lease is empty.
    Handle get() const & noexcept { return static_cast<Handle>(raw_.handle); }

    // The same as get().
    operator Handle() const & noexcept { return get(); }

    // A temporary lease would end before its handle was used, so keep the lease in a variable.
    Handle get() const && = delete;
    operator Handle() const && = delete;

    // Returns whether it holds a handle.
    explicit operator bool() const & noexcept { return raw_.opaque[0] != 0; }
    explicit operator bool() const && noexcept { return raw_.opaque[0] != 0; }

    // Returns the status with which it was acquired, which says why a std::nothrow form is empty.
    leasehold_status status() const noexcept { return status_; }

private:
    leasehold_lease raw_{};
    leasehold_status status_ = LEASEHOLD_OK;
};

// The functions below are static because files differ in what stream 0 means, and in having exceptions.

// Leases a handle of `library` as leasehold_acquire does. After a failure the lease is empty.
template <class Handle>
static inline lease<Handle> acquire(const leasehold_library &library, leasehold_stream stream,
                                    const std::nothrow_t &, uint32_t flags = 0) noexcept {
    leasehold_lease raw{};
    const leasehold_status status = leasehold_acquire(&library, stream, flags, &raw);
    return lease<Handle>(raw, status);
}

#ifdef __cpp_exceptions

// Throws leasehold::error unless `status`, which this thread has just been given, is LEASEHOLD_OK.
static inline void check(leasehold_status status) {
    if (status != LEASEHOLD_OK) throw error(status);
}

// Leases a handle of `library` as leasehold_acquire does, or throws leasehold::error.
template <class Handle>
static inline lease<Handle> acquire(const leasehold_library &library, leasehold_stream stream,
                                    uint32_t flags = 0) {
    lease<Handle> acquired = acquire<Handle>(library, stream, std::nothrow, flags);
    check(acquired.status());
    return acquired;
}

#define LEASEHOLD_THROWING_FORM_(name, Handle)                                                     \
    static inline lease<Handle> name(leasehold_stream stream, uint32_t flags = 0) {                \
        return acquire<Handle>(*leasehold_##name(), stream, flags);                                \
    }
#else
#define LEASEHOLD_THROWING_FORM_(name, Handle)
#endif

// Defines both forms of `acquire` for one library, under that library's name.
#define LEASEHOLD_BOTH_FORMS_(name, Handle)                                                        \
    LEASEHOLD_THROWING_FORM_(name, Handle)                                                         \
    static inline lease<Handle> name(leasehold_stream stream, const std::nothrow_t &,              \
                                     uint32_t flags = 0) noexcept {                                \
        return acquire<Handle>(*leasehold_##name(), stream, std::nothrow, flags);                  \
    }

}  // namespace leasehold

#endif
