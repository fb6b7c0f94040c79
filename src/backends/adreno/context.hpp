#pragma once

#include <atomic>
#include <mutex>
#include <span>

#include "backends/adreno/kgsl.hpp"

namespace frit::device::adreno {

/// The kernel's queue of submissions, which are numbered from 1. After a failure the kernel has
/// dropped it, so that nothing more of it runs, and every call throws.
class Context {
 public:
  Context();
  ~Context();
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  /// Queues the commands and returns the submission's number. Only one thread may call it at a
  /// time. `after` is a submission of another context to wait for, or null.
  std::uint64_t submit(std::span<const abi::Commands> commands, const abi::Timestamp* after);
  [[nodiscard]] std::uint64_t submitted() const { return submitted_; }
  [[nodiscard]] abi::Timestamp timestamp_of(std::uint64_t submission) const;

  /// Whether the GPU is done with a submission's memory. Only `wait` tells that it succeeded.
  bool has_ended(std::uint64_t submission);
  void wait(std::uint64_t submission);
  void throw_any_failure();

 private:
  std::uint64_t last_ended();
  [[noreturn]] void give_up(const std::string& cause);

  int timeout_seconds_;
  std::uint32_t id_ = 0;
  std::atomic<std::uint64_t> submitted_ = 0, ended_ = 0, succeeded_ = 0;
  std::mutex mutex_;  ///< held while `failure_` and `failed_` are set
  std::string failure_;
  std::atomic<bool> failed_ = false;
};

}  // namespace frit::device::adreno
