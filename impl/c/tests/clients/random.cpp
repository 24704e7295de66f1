// Seeded random calls, valid and invalid, on several threads in turn, against a simple model.

#include "support.hpp"

#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <memory>
#include <mutex>
#include <random>
#include <set>

namespace {

constexpr size_t THREADS = 3, CAP = 4;

// A library whose handles are host memory, so that each mistake with one shows.
struct Handle {
    leasehold_stream stream = nullptr;
    bool is_changed = false;
};

std::set<void *> live;

const leasehold_library library = {
    sizeof library, "random", nullptr, 0,
    [](void **handle) -> int32_t { return !live.insert(*handle = new Handle).second; },
    [](void *handle, leasehold_stream stream, int32_t reset) -> int32_t {
        CHECK(live.count(handle));
        static_cast<Handle *>(handle)->stream = stream;
        static_cast<Handle *>(handle)->is_changed &= !reset;
        return 0;
    },
    [](void *handle) -> int32_t {
        CHECK(live.erase(handle));
        delete static_cast<Handle *>(handle);
        return 0;
    },
    0, 0, 0, nullptr, 0};

// A thread that does one step at a time, while its owner waits.
class Worker {
public:
    ~Worker() {
        run(nullptr);
        thread_.join();
    }

    void run(std::function<void()> step) {
        std::unique_lock<std::mutex> lock(mutex_);
        step_ = &step;
        changed_.notify_all();
        changed_.wait(lock, [this] { return !step_; });
    }

private:
    void serve() {
        std::unique_lock<std::mutex> lock(mutex_);
        for (bool goes_on = true; goes_on; step_ = nullptr, changed_.notify_all()) {
            changed_.wait(lock, [this] { return step_; });
            goes_on = static_cast<bool>(*step_);
            if (goes_on) (*step_)();
        }
    }

    std::mutex mutex_;
    std::condition_variable changed_;
    std::function<void()> *step_ = nullptr;
    std::thread thread_{&Worker::serve, this};
};

// What the model knows of a lease that was granted.
struct Granted {
    leasehold_lease lease;
    // Null if it is owned.
    Worker *owner;
    bool is_held;
};

class Model {
public:
    explicit Model(unsigned seed) : random_(seed), threads_(1 + seed % THREADS) {}

    ~Model() {
        for (Granted &it : granted_) {
            if (it.is_held && !it.owner) OK(leasehold_release(&it.lease));
        }
    }

    void step(std::vector<cudaStream_t> &streams) {
        std::unique_ptr<Worker> &worker = workers_[roll(threads_)];
        if (!worker) worker.reset(new Worker);
        const size_t kind = roll(20);
        if (kind == 0) {
            end_thread(worker);
        } else {
            worker->run([&] {
                if (kind < 8) acquire(worker.get(), streams[roll(streams.size())]);
                else if (kind < 17) release();
                else if (kind == 17) trim();
                else if (kind == 18) OK(leasehold_stream_done(streams[roll(streams.size())]));
                else close();
            });
        }
        const leasehold_counts counts = counts_of(&library);
        CHECK_IS(counts.leased, held());
        CHECK_IS(counts.leased + counts.idle, live.size());
        CHECK(live.size() <= CAP);
    }

    // The statuses that the calls have given.
    std::set<leasehold_status> seen;

private:
    size_t roll(size_t sides) { return random_() % sides; }

    size_t held(const Worker *owner = nullptr) const {
        size_t count = 0;
        for (const Granted &it : granted_) count += it.is_held && (!owner || it.owner == owner);
        return count;
    }

    void expect(leasehold_status status, leasehold_status expected) {
        CHECK_IS(status, expected);
        seen.insert(status);
    }

    void acquire(Worker *worker, cudaStream_t stream) {
        // No step may wait. A holder does not if there is a handle to be had, or if it has them all.
        const bool is_answered = held(worker) > 0 && (held() < CAP || held(worker) == CAP);
        const bool may_wait = is_answered && roll(2) == 0, is_wrong = roll(10) == 0, keeps = roll(2) == 0;
        const bool is_owned = roll(4) == 0;
        const uint32_t flags = (may_wait ? 0 : +LEASEHOLD_NO_WAIT) | (is_owned ? +LEASEHOLD_OWNED : 0) |
                               (keeps ? +LEASEHOLD_KEEP_SETTINGS : 0) | (is_wrong ? 8u << roll(29) : 0);
        const leasehold_status expected = is_wrong       ? LEASEHOLD_INVALID
                                          : is_closing_  ? LEASEHOLD_CLOSED
                                          : held() < CAP ? LEASEHOLD_OK
                                          : may_wait     ? LEASEHOLD_WOULD_DEADLOCK
                                                         : LEASEHOLD_EXHAUSTED;
        leasehold_lease lease{};
        expect(leasehold_acquire(&library, stream, flags, &lease), expected);
        if (expected != LEASEHOLD_OK) return CHECK(!lease.handle);
        for (const Granted &it : granted_) CHECK(!it.is_held || it.lease.handle != lease.handle);
        Handle &handle = *static_cast<Handle *>(lease.handle);
        CHECK(handle.stream == stream && !handle.is_changed);
        handle.is_changed = !keeps;
        granted_.push_back({lease, is_owned ? nullptr : worker, true});
    }

    void release() {
        if (granted_.empty()) return;
        Granted *chosen = &granted_[roll(granted_.size())];
        for (Granted &it : granted_) chosen = it.is_held && roll(2) == 0 ? &it : chosen;
        leasehold_lease given = chosen->lease;
        const bool is_damaged = roll(10) == 0;
        given.opaque[0] += is_damaged;
        const leasehold_lease before = given, empty{};
        const leasehold_status expected = is_damaged         ? LEASEHOLD_INVALID
                                          : !chosen->is_held ? LEASEHOLD_STALE
                                                             : LEASEHOLD_OK;
        expect(leasehold_release(&given), expected);
        CHECK(std::memcmp(&given, expected == LEASEHOLD_OK ? &empty : &before, sizeof given) == 0);
        chosen->is_held &= expected != LEASEHOLD_OK;
    }

    void trim() {
        const size_t idle = live.size() - held();
        uint64_t destroyed = 0;
        OK(leasehold_trim(nullptr, &library, &destroyed));
        CHECK_IS(destroyed, idle);
    }

    void close() {
        is_closing_ = held() > 0;
        expect(leasehold_close(nullptr, 0), is_closing_ ? LEASEHOLD_TIMED_OUT : LEASEHOLD_OK);
        CHECK_IS(live.size(), held());
    }

    void end_thread(std::unique_ptr<Worker> &worker) {
        for (Granted &it : granted_) {
            if (it.owner == worker.get()) it = {it.lease, nullptr, false};
        }
        worker.reset();
    }

    std::mt19937 random_;
    size_t threads_;
    std::vector<Granted> granted_;
    bool is_closing_ = false;
    std::unique_ptr<Worker> workers_[THREADS];
};

}  // namespace

CASE(random_calls_agree_with_a_model) {
    leasehold_config config = config_with(LEASEHOLD_POOLED);
    config.cap = CAP;
    OK(leasehold_set_default(&library, &config));
    std::vector<cudaStream_t> streams{cudaStreamPerThread, new_stream(), new_stream()};
    std::set<leasehold_status> seen;
    const unsigned seeds = std::getenv("LEASEHOLD_DEEP") ? 2000 : 40;
    for (unsigned seed = 0; seed < seeds; ++seed) {
        std::fprintf(stderr, "seed %u\n", seed);
        {
            Model model(seed);
            for (int step = 0; step < 200; ++step) model.step(streams);
            seen.insert(model.seen.begin(), model.seen.end());
        }
        OK(leasehold_close(nullptr, 0));
        CHECK(live.empty());
    }
    CHECK_IS(seen.size(), 7);
}
