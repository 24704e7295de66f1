// An exit from a thread other than the main one.

#include "workers.hpp"

#include <cstdlib>

CASE(any_thread_may_exit_after_guard_exit) {
    OK(leasehold_guard_exit());
    start_workers(OnRefusal::Throw);
    on_another_thread([] { std::exit(0); });
    CHECK(false);
}
