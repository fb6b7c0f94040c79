#include "backends/cpu/thread_pool.hpp"

#include <pthread.h>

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
    ++inside_;
    if (Job* job = job_) job->work(thread);
    --inside_;
  }
}

}  // namespace frit::device::cpu
