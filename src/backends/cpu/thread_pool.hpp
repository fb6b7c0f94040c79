#pragma once

#include <atomic>
#include <cstdint>
#include <thread>
#include <vector>

namespace frit::device::cpu {

/// Waits for another thread that is running: spins, then lets others have the core.
class Backoff {
 public:
  void pause();

 private:
  int spins_ = 0;
};

/// Helper threads that spin briefly after a job and then sleep. A job must be able to finish on
/// the caller's thread alone, since a helper may arrive late or never.
class ThreadPool {
 public:
  class Job {
   public:
    virtual ~Job() = default;
    /// Thread 0 is the caller. Returns once no work is left to take.
    virtual void work(int thread) noexcept = 0;
  };

  explicit ThreadPool(int threads);
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  /// Whether this process is a fork of the one that has the helpers. The pool must then be
  /// neither used nor destroyed.
  [[nodiscard]] bool is_inherited() const;

  /// Returns when every thread has left the job. One caller at a time.
  void run(Job& job);

 private:
  void serve(int thread);
  void await_change(std::uint32_t seen);

  alignas(64) std::atomic<std::uint32_t> generation_{0};
  std::atomic<Job*> job_{nullptr};
  std::atomic<int> callers_core_{-1};
  std::atomic<bool> stopping_{false};
  alignas(64) std::atomic<int> inside_{0};
  std::atomic<int> sleeping_{0};
  std::vector<std::thread> helpers_;
  int forks_;
};

}  // namespace frit::device::cpu
