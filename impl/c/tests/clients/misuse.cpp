// Wrong arguments and wrong leases. Each gets a status and a message, and changes nothing.

#include "support.hpp"

#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#define REFUSED(call, status, words) (CHECK_IS(call, status), CHECK(message_has(words)))
#define INVALID(call, words) REFUSED(call, LEASEHOLD_INVALID, words)

namespace {

leasehold_lease acquired(uint32_t flags = 0) {
    leasehold_lease lease{};
    OK(leasehold_acquire(leasehold_cublas(), nullptr, flags, &lease));
    return lease;
}

// Calls every function that takes a library.
void library_is_refused(const leasehold_library *library, const char *words) {
    const leasehold_config config = config_with(LEASEHOLD_POOLED);
    leasehold_counts counts = counts_of(nullptr);
    leasehold_lease lease{};
    leasehold_pool *pool = nullptr;
    INVALID(leasehold_pool_create(library, nullptr, &pool), words);
    INVALID(leasehold_acquire(library, nullptr, 0, &lease), words);
    INVALID(leasehold_acquire_within(library, nullptr, 0, 1, &lease), words);
    INVALID(leasehold_warm_up(library, nullptr, 1), words);
    INVALID(leasehold_configure(nullptr, library, &config), words);
    INVALID(leasehold_set_default(library, &config), words);
    if (library) INVALID(leasehold_stats(nullptr, library, &counts), words);
    if (library) INVALID(leasehold_trim(nullptr, library, nullptr), words);
    if (library) INVALID(leasehold_trim_to(nullptr, library, 1, nullptr), words);
    CHECK(!lease.handle && !pool);
    CHECK_IS(counts_of(nullptr).created, 0);
}

void configuration_is_refused(const leasehold_config *config, const char *words) {
    INVALID(leasehold_configure(nullptr, leasehold_cublas(), config), words);
    INVALID(leasehold_set_default(leasehold_cublas(), config), words);
}

}  // namespace

CASE(a_wrong_library_is_refused) {
    std::vector<leasehold_library> wrong(8, *leasehold_cublas());
    wrong[0].size -= 8;
    wrong[1].size += 8;
    wrong[2].name = nullptr;
    wrong[3].create = nullptr;
    wrong[4].prepare = nullptr;
    wrong[5].destroy = nullptr;
    wrong[6].flags = LEASEHOLD_CARRIES_CAPTURE << 1;
    wrong[7].flags |= 1u << 31;
    const char *const words[] = {"size",       "size",       "name is",      "create is",
                                 "prepare is", "destroy is", "unknown flag", "unknown flag"};
    for (size_t at = 0; at < wrong.size(); ++at) library_is_refused(&wrong[at], words[at]);
    library_is_refused(nullptr, "library is NULL");
    // AddressSanitizer would report a read past the size.
    const std::vector<uint32_t> only_a_size{sizeof(uint32_t)};
    library_is_refused(reinterpret_cast<const leasehold_library *>(only_a_size.data()), "size");
}

CASE(a_wrong_configuration_is_refused) {
    leasehold_config unsized{}, unknown = config_with(4), capped = config_with(LEASEHOLD_SHARED);
    capped.cap = 2;
    configuration_is_refused(nullptr, "configuration is NULL");
    configuration_is_refused(&unsized, "size");
    configuration_is_refused(&unknown, "not a policy");
    configuration_is_refused(&capped, "keep and cap");
}

CASE(other_wrong_arguments_are_refused) {
    CHECK(*leasehold_last_error(nullptr) == '\0');
    leasehold_lease lease{};
    leasehold_counts unsized{};
    leasehold_callback *token = nullptr;
    leasehold_stream stream = nullptr;
    INVALID(leasehold_acquire(leasehold_cublas(), nullptr, 0, nullptr), "lease is NULL");
    INVALID(leasehold_acquire(leasehold_cublas(), nullptr, 8, &lease), "unknown flag");
    INVALID(leasehold_release(nullptr), "lease is NULL");
    INVALID(leasehold_stats(nullptr, nullptr, nullptr), "counts is NULL");
    INVALID(leasehold_stats(nullptr, nullptr, &unsized), "size");
    INVALID(leasehold_on_close(nullptr, nullptr, nullptr, &token), "callback is NULL");
    INVALID(leasehold_remove_callback(nullptr), "place of the token");
    INVALID(leasehold_remove_callback(&token), "the token is NULL");
    INVALID(leasehold_pool_create(leasehold_cublas(), nullptr, nullptr), "place for the pool");
    INVALID(leasehold_pool_destroy(nullptr), "place of the pool");
    INVALID(leasehold_private_stream(nullptr), "NULL");
    INVALID(leasehold_private_stream(&stream), "only a library's create");
    on_another_thread([] { CHECK(*leasehold_last_error(nullptr) == '\0'); });
    CHECK_IS(counts_of(nullptr).created, 0);
}

CASE(a_lease_ends_once_on_any_thread) {
    for (const uint32_t flags : {0, +LEASEHOLD_OWNED}) {
        leasehold_lease lease = acquired(flags), copy = lease;
        INVALID(leasehold_acquire(leasehold_cublas(), nullptr, 0, &lease), "not empty");
        on_another_thread([&] { OK(leasehold_release(&lease)); });
        CHECK(!lease.handle);
        OK(leasehold_release(&lease));

        lease = acquired(flags);
        CHECK(lease.handle == copy.handle);
        const auto release_copy = [&] { REFUSED(leasehold_release(&copy), LEASEHOLD_STALE, "has ended"); };
        release_copy();
        on_another_thread(release_copy);
        CHECK_IS(counts_of(nullptr).leased, 1);
        OK(leasehold_release(&lease));
    }
}

CASE(a_damaged_lease_is_refused) {
    leasehold_lease lease = acquired();
    std::vector<leasehold_lease> damaged(4, lease);
    for (int at = 0; at < 3; ++at) ++damaged[at].opaque[at];
    damaged[3].handle = nullptr;
    for (leasehold_lease &it : damaged) INVALID(leasehold_release(&it), "damaged");
    OK(leasehold_release(&lease));
}

CASE(a_lease_of_another_copy_of_the_library_is_refused) {
    void *const plugin = dlopen(SECOND_COPY, RTLD_NOW);
    CHECK(plugin);
    const auto acquire = look_up<decltype(leasehold_acquire)>("second_copy_acquire", plugin);
    const auto release = look_up<decltype(leasehold_release)>("second_copy_release", plugin);
    leasehold_lease ours = acquired(), theirs{};
    OK(acquire(leasehold_cublas(), nullptr, 0, &theirs));
    INVALID(leasehold_release(&theirs), "another copy");
    CHECK_IS(release(&ours), LEASEHOLD_INVALID);
    CHECK_IS(counts_of(nullptr).leased, 1);
    OK(release(&theirs));
    OK(leasehold_release(&ours));
}

CASE(a_leaked_lease_ends_with_its_thread) {
    leasehold_lease leaked{};
    on_another_thread([&] { leaked = acquired(); });
    CHECK_IS(counts_of(nullptr).idle, 1);
    on_another_thread([&] {
        acquired();
        CHECK_IS(leasehold_release(&leaked), LEASEHOLD_STALE);
    });
    OK(leasehold_close(nullptr, 0));

    const leasehold_config per_thread = config_with(LEASEHOLD_PER_THREAD);
    OK(leasehold_set_default(leasehold_cublas(), &per_thread));
    on_another_thread([] { acquired(); });
    CHECK_IS(counts_of(nullptr).destroyed, 1);
}

CASE(a_threads_own_destructors_may_still_use_its_leases) {
    struct Kept {
        leasehold_lease lease{};
        ~Kept() {
            stream_of(static_cast<cublasHandle_t>(lease.handle));
            OK(leasehold_release(&lease));
            CHECK(leasehold::cublas(nullptr));
        }
    };
    CHECK(leasehold::cublas(nullptr));
    pthread_key_t key;
    OK(pthread_key_create(&key, [](void *kept) { delete static_cast<Kept *>(kept); }));
    on_another_thread([key] {
        thread_local Kept kept;
        kept.lease = acquired();
        OK(pthread_setspecific(key, new Kept{acquired()}));
    });
    CHECK_IS(counts_of(nullptr).leased, 0);
}

DRIVER_CASE(a_forked_child_is_refused_and_makes_no_call) {
    leasehold_lease held = acquired(), owned = acquired(LEASEHOLD_OWNED), ended = acquired(), lease{};
    leasehold_pool *pool = nullptr;
    OK(leasehold_pool_create(leasehold_cublas(), nullptr, &pool));
    OK(leasehold_warm_up(leasehold_pool_library(pool), nullptr, 1));
    on_another_thread([&] { OK(leasehold_release(&ended)); });
    if (fork() == 0) {
        CHECK_IS(leasehold_acquire(leasehold_cublas(), nullptr, 0, &lease), LEASEHOLD_FORKED);
        CHECK_IS(leasehold_close(nullptr, -1), LEASEHOLD_FORKED);
        CHECK_IS(leasehold_stream_done(nullptr), LEASEHOLD_FORKED);
        OK(leasehold_release(&held));
        OK(leasehold_release(&owned));
        OK(leasehold_pool_destroy(&pool));
        CHECK_IS(counter("forked_calls"), 0);
        _exit(0);
    }
    int status = -1;
    wait(&status);
    OK(status);
    OK(leasehold_pool_destroy(&pool));
    OK(leasehold_pool_destroy(&pool));
    OK(leasehold_release(&held));
}
