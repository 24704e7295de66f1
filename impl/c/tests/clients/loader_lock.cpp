// The process's first lease, beside a plugin whose constructor leases under the loader's lock.

#include "support.hpp"

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <string>
#include <sys/wait.h>
#include <unistd.h>

namespace {

constexpr int TOO_FEW_CALLS = 77;

std::thread loader;
std::atomic<bool> in_constructor{false}, main_goes_on{false};

bool main_sleeps() {
    std::ifstream file("/proc/self/task/" + std::to_string(getpid()) + "/status");
    const std::string status(std::istreambuf_iterator<char>(file), {});
    return status.find("State:\tS") != std::string::npos;
}

// Leases once the main thread can go no further: it waits for the loader's lock, or for this thread.
void constructor() {
    in_constructor = true;
    wait_until([] { return main_goes_on && main_sleeps(); });
    CHECK(leasehold::cublas(nullptr));
}

// Runs on the main thread, inside its lease. It returns once another thread has the loader's lock.
void start_loading() {
    loader = std::thread([] { CHECK(dlopen(ON_LOAD, RTLD_NOW)); });
    wait_until([] { return in_constructor.load(); });
    main_goes_on = true;
}

// Takes the process's first lease, and has the constructor start before that call of it to CUDA.
int lease_beside_a_constructor(uint64_t call) {
    const auto before_call = look_up<void(uint64_t, void (*)())>("test_driver_before_call");
    // This ends a deadlock.
    alarm(30);
    before_call(call, start_loading);
    CHECK(leasehold::cublas(nullptr));
    if (!loader.joinable()) return TOO_FEW_CALLS;
    loader.join();
    return 0;
}

}  // namespace

DRIVER_CASE(a_first_lease_and_a_plugins_constructor_are_both_served) {
    OK(setenv("HOST_FUNCTION", std::to_string(reinterpret_cast<uintptr_t>(constructor)).c_str(), 1));
    for (int call = 1, status = 0;; ++call) {
        std::fprintf(stderr, "The constructor starts before call %d.\n", call);
        const pid_t child = fork();
        if (child == 0) _exit(lease_beside_a_constructor(call));
        CHECK_IS(waitpid(child, &status, 0), child);
        if (WIFEXITED(status) && WEXITSTATUS(status) == TOO_FEW_CALLS) return CHECK(call > 3);
        OK(status);
    }
}
