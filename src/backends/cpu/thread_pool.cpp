#include "backends/cpu/thread_pool.hpp"

#include <pthread.h>
#include <sched.h>

#include <chrono>
#include <system_error>

namespace frit::device::cpu {
namespace {

/// How many forks lie between this process and the one that first asked.
int count_forks() {
  static int forks = 0;
  [[maybe_unused]] static const int failure = pthread_atfork(nullptr, nullptr, [] { ++forks; });
  return forks;
}

/// Moves this thread to another of the cores that it may use, and lets it use them all again.
void leave_core(int core) {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof(allowed), &allowed) != 0 || CPU_COUNT(&allowed) < 2) return;
  cpu_set_t others = allowed;
  CPU_CLR(core, &others);
  if (sched_setaffinity(0, sizeof(others), &others) == 0)
    sched_setaffinity(0, sizeof(allowed), &allowed);
}

}  // namespace

void Backoff::pause() {
  constexpr int spins_before_yielding = 512;
  if (spins_ >= spins_before_yielding) return std::this_thread::yield();
  ++spins_;
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

ThreadPool::ThreadPool(int threads) : forks_(count_forks()) {
  try {
    for (int thread = 1; thread < threads; ++thread)
      helpers_.emplace_back([this, thread] { serve(thread); });
  } catch (const std::system_error&) {
    // The threads that exist take over the others' shares.
  }
}

ThreadPool::~ThreadPool() {
  stopping_ = true;
  ++generation_;
  generation_.notify_all();
  for (std::thread& helper : helpers_) helper.join();
}

bool ThreadPool::is_inherited() const { return forks_ != count_forks(); }

void ThreadPool::run(Job& job) {
  callers_core_.store(sched_getcpu(), std::memory_order_relaxed);
  job_ = &job;
  ++generation_;
  if (sleeping_ > 0) generation_.notify_all();
  job.work(0);
  job_ = nullptr;
  for (Backoff backoff; inside_ > 0;) backoff.pause();
}

void ThreadPool::await_change(std::uint32_t seen) {
  using Clock = std::chrono::steady_clock;
  // Long enough to bridge the gap between two calls in a loop; waking costs tens of microseconds.
  const Clock::time_point deadline = Clock::now() + std::chrono::microseconds(300);
  constexpr int pauses_per_reading = 32;
  for (Backoff backoff; generation_ == seen && Clock::now() < deadline;) {
    for (int i = 0; i < pauses_per_reading && generation_ == seen; ++i) backoff.pause();
  }
  ++sleeping_;
  generation_.wait(seen);
  --sleeping_;
}

void ThreadPool::serve(int thread) {
  for (std::uint32_t seen = 0; !stopping_;) {
    await_change(seen);
    seen = generation_;
    // Linux often wakes a thread on the waker's core, above all in a virtual machine, and may take
    // tens of milliseconds to part the two.
    if (const int core = sched_getcpu();
        core >= 0 && core == callers_core_.load(std::memory_order_relaxed))
      leave_core(core);
    ++inside_;
    if (Job* job = job_) job->work(thread);
    --inside_;
  }
}

}  // namespace frit::device::cpu
