#include "device/cpu/thread_pool.hpp"

#include <chrono>
#include <system_error>

namespace frit::device::cpu {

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

ThreadPool::ThreadPool(int threads) {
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
  for (Backoff backoff; generation_ == seen && Clock::now() < deadline;) backoff.pause();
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
