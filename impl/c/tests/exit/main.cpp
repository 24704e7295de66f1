// main SEED [PLUGIN]: starts busy workers, and exits beside them. It knows nothing of Leasehold.
//
// The seed's lowest bit says which thread exits, and its next two are for workers.cpp. With a plugin, that has the
// workers, and a thread other than the main one loads it.

#include <cstdio>
#include <cstdlib>
#include <dlfcn.h>
#include <thread>
#include <unistd.h>

extern "C" void run_workers(unsigned seed) __attribute__((weak));

int main(int argc, char **argv) {
    if (argc < 2) return 2;
    // This ends a hang.
    alarm(60);
    const unsigned seed = static_cast<unsigned>(std::atoi(argv[1]));
    std::thread([&] {
        auto *run = run_workers;
        void *const plugin = argc > 2 ? dlopen(argv[2], RTLD_NOW) : nullptr;
        if (plugin) run = reinterpret_cast<decltype(run)>(dlsym(plugin, "run_workers"));
        if (!run) {
            std::fprintf(stderr, "There are no workers: %s\n", dlerror());
            _exit(2);
        }
        run(seed);
    }).join();
    if (seed & 1) std::thread([] { std::exit(0); }).join();
}
