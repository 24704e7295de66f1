// Leases and pools that end with their scope, for C++14. <leasehold/cublas.hpp> and its neighbours add a function
// for each library. For everything else, call the functions of <leasehold/leasehold.h>.

#ifndef LEASEHOLD_LEASEHOLD_HPP
#define LEASEHOLD_LEASEHOLD_HPP

#include <leasehold/leasehold.h>

#include <new>
#include <stdexcept>
#include <utility>

// Has clang warn if the result of a member function outlives the object.
#if defined(__clang__) && !defined(__NVCC__) && __clang_major__ >= 7
#define LEASEHOLD_LIFETIMEBOUND_ [[clang::lifetimebound]]
#else
#define LEASEHOLD_LIFETIMEBOUND_
#endif

// Two plugins may each have a copy of the library, and the loader gives both the first one's inline
// functions, those of std::vector<lease> too. So each object notes the functions of the copy that made it.
// The tag keeps the loader from mixing these classes with those of headers that did not.
#define LEASEHOLD_ABI_ __attribute__((abi_tag("copies")))

// For a function that must be the caller's own, and cannot be static.
#define LEASEHOLD_LOCAL_ __attribute__((always_inline))

namespace leasehold {

// A failure, with its message in what().
class error : public std::runtime_error {
public:
    // Takes its details from the calling thread's latest failure, which gave `status`.
    explicit error(leasehold_status status, decltype(&leasehold_last_error) latest = leasehold_last_error)
        : std::runtime_error(latest(nullptr)), status_(status) {
        latest(&vendor_status_);
    }

    // Returns one of the LEASEHOLD_ statuses.
    leasehold_status status() const noexcept { return status_; }

    // Returns what the driver or library returned, or 0 if the failure was not theirs.
    int32_t vendor_status() const noexcept { return vendor_status_; }

private:
    leasehold_status status_;
    int32_t vendor_status_ = 0;
};

// The exclusive use of one handle, or an empty value. Any thread may end it.
template <class Handle>
class LEASEHOLD_ABI_ lease {
public:
    // An empty lease.
    lease() noexcept = default;

    // Takes over a lease from leasehold_acquire, together with the status of that call.
    explicit lease(const leasehold_lease &raw, leasehold_status status = LEASEHOLD_OK,
                   decltype(&leasehold_release) releaser = leasehold_release) noexcept
        : raw_(raw), status_(status), release_(releaser) {}

    // Leaves `other` empty.
    lease(lease &&other) noexcept
        : raw_(std::exchange(other.raw_, leasehold_lease{})), status_(other.status_),
          release_(other.release_) {}

    // Ends this lease, takes over `other` and leaves that empty.
    lease &operator=(lease &&other) noexcept {
        lease taken(std::move(other));
        std::swap(raw_, taken.raw_);
        std::swap(release_, taken.release_);
        status_ = taken.status_;
        return *this;
    }

    // Ends the lease.
    ~lease() { release(); }

    // Ends the lease now. Returns the status of leasehold_release, and is empty after LEASEHOLD_OK.
    leasehold_status release() noexcept { return *this ? release_(&raw_) : LEASEHOLD_OK; }

    // Returns the handle, which is null if the lease is empty.
    Handle get() const & noexcept LEASEHOLD_LIFETIMEBOUND_ { return static_cast<Handle>(raw_.handle); }

    // The same as get().
    operator Handle() const & noexcept LEASEHOLD_LIFETIMEBOUND_ { return get(); }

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
    decltype(&leasehold_release) release_ = nullptr;
};

// Handles and settings of one library that no other part of the process shares, or an empty value. Any
// threads may acquire from it at once. See leasehold_pool_create.
template <class Handle>
class pool {
public:
    // An empty pool.
    pool() noexcept = default;

#ifdef __cpp_exceptions
    // A pool with the built-in defaults, or with `config` too. It throws leasehold::error.
    LEASEHOLD_LOCAL_ explicit pool(const leasehold_library &library) : pool(library, std::nothrow) {
        check(status_);
    }
    LEASEHOLD_LOCAL_ pool(const leasehold_library &library, const leasehold_config &config)
        : pool(library, config, std::nothrow) {
        check(status_);
    }
#endif

    // The same, but after a failure the pool is empty.
    LEASEHOLD_LOCAL_ pool(const leasehold_library &library, const std::nothrow_t &) noexcept {
        create(library, nullptr);
    }
    LEASEHOLD_LOCAL_ pool(const leasehold_library &library, const leasehold_config &config,
                          const std::nothrow_t &) noexcept {
        create(library, &config);
    }

    // Leaves `other` empty.
    pool(pool &&other) noexcept { swap(other); }

    // Destroys this pool, takes over `other` and leaves that empty.
    pool &operator=(pool &&other) noexcept {
        pool(std::move(other)).swap(*this);
        return *this;
    }

    // Destroys the idle handles, and the others as their leases end.
    ~pool() {
        if (raw_) calls_.destroy(&raw_);
    }

#ifdef __cpp_exceptions
    // Leases a handle as leasehold_acquire does, or throws leasehold::error.
    LEASEHOLD_LOCAL_ lease<Handle> acquire(leasehold_stream stream, uint32_t flags = 0) const {
        lease<Handle> acquired = acquire(stream, std::nothrow, flags);
        check(acquired.status());
        return acquired;
    }
#endif

    // The same, but after a failure the lease is empty. An empty pool gives LEASEHOLD_INVALID.
    LEASEHOLD_LOCAL_ lease<Handle> acquire(leasehold_stream stream, const std::nothrow_t &,
                                           uint32_t flags = 0) const noexcept {
#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
        stream = leasehold_stream_ptds(stream);
#endif
        leasehold_lease raw{};
        const leasehold_status status = calls_.acquire(library_, stream, flags, &raw);
        return lease<Handle>(raw, status, calls_.release);
    }

    // Returns what names the pool to leasehold_stats and the other C functions, or null if it is empty.
    const leasehold_library *library() const noexcept LEASEHOLD_LIFETIMEBOUND_ { return library_; }

    // Returns whether it is not empty.
    explicit operator bool() const noexcept { return raw_ != nullptr; }

    // Returns the status with which it was made, which says why a std::nothrow form is empty.
    leasehold_status status() const noexcept { return status_; }

private:
    struct calls {
        decltype(&leasehold_pool_create) create;
        decltype(&leasehold_pool_library) library;
        decltype(&leasehold_pool_destroy) destroy;
        decltype(&leasehold_acquire) acquire;
        decltype(&leasehold_release) release;
        decltype(&leasehold_last_error) last_error;
    };

    LEASEHOLD_LOCAL_ static calls of_this_copy() noexcept {
#pragma push_macro("leasehold_acquire")
#undef leasehold_acquire
        return {leasehold_pool_create, leasehold_pool_library, leasehold_pool_destroy,
                leasehold_acquire,     leasehold_release,      leasehold_last_error};
#pragma pop_macro("leasehold_acquire")
    }

    void create(const leasehold_library &library, const leasehold_config *config) noexcept {
        status_ = calls_.create(&library, config, &raw_);
        library_ = calls_.library(raw_);
    }

#ifdef __cpp_exceptions
    void check(leasehold_status status) const {
        if (status != LEASEHOLD_OK) throw error(status, calls_.last_error);
    }
#endif

    void swap(pool &other) noexcept {
        std::swap(calls_, other.calls_);
        std::swap(raw_, other.raw_);
        std::swap(library_, other.library_);
        std::swap(status_, other.status_);
    }

    calls calls_ = of_this_copy();
    leasehold_pool *raw_ = nullptr;
    const leasehold_library *library_ = nullptr;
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
