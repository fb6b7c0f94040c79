#pragma once

#include <atomic>
#include <chrono>
#include <deque>
#include <functional>
#include <unordered_map>

#include "backends/amd/interrupt.hpp"
#include "backends/amd/ring.hpp"

namespace frit::device::amd {

/// Submissions in order. Each starts with clean caches and no work in flight, and ends by writing
/// its number, from 1 up, where the host sees it. After a fault or a hang every call throws.
class Queue {
 public:
  using Watcher = std::function<void(std::string_view)>;

  explicit Queue(Card& card);
  ~Queue();
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;

  [[nodiscard]] Card& card() const { return card_; }

  /// `body` adds packets, and drains what it dispatches. `called` are the packets of the indirect
  /// buffers that it calls, for a watcher. Returns the submission's number.
  template <class Body>
  std::uint64_t submit(const Body& body, Words called = {}) {
    const std::lock_guard lock(submitting_);
    packets_.clear();
    packets_.acquire(pm4::all_caches);
    body(packets_);
    return finish_submission(called);
  }
  [[nodiscard]] bool has_completed(std::uint64_t submission) const {
    return completed() >= submission;
  }
  void wait(std::uint64_t submission);
  void wait() { wait(submitted_); }
  /// Puts later submissions behind one of another queue.
  void wait_for(Queue& other, std::uint64_t submission);

  /// Destroys `object` once the submissions so far have completed.
  void retire(std::shared_ptr<const void> object);
  /// Destroys the retired objects whose submissions have completed.
  void collect();

  /// Adds a packet by which an error can tell that the GPU had come to `activity`.
  void mark(Packets& packets, const std::string& activity);
  void watch(const Watcher& watcher);

 private:
  /// The words in which the GPU reports its progress.
  struct Status {
    std::uint64_t completed;
    std::uint32_t activity;
  };

  [[nodiscard]] Status& status() const { return *status_->as<Status>(); }
  [[nodiscard]] std::uint64_t completed() const;
  std::uint64_t finish_submission(Words called);
  template <class Condition>
  void await(const Condition& is_met);
  [[noreturn]] void give_up(const std::string& cause);

  Card& card_;
  std::chrono::seconds timeout_;
  std::shared_ptr<Buffer> status_;
  Interrupt interrupt_;

  std::mutex mutex_;  ///< guards `retired_` to `failure_`, and pushing to or stopping the ring
  std::deque<std::pair<std::uint64_t, std::shared_ptr<const void>>> retired_;
  std::unordered_map<std::string, std::uint32_t> activities_;
  std::string failure_;
  std::atomic<bool> failed_ = false, stopped_ = false;

  std::mutex submitting_;  ///< held throughout a submission
  Packets packets_;
  Watcher watcher_;
  std::atomic<std::uint64_t> submitted_ = 0;
  Ring ring_;  ///< the last member, so that it stops first
};

}  // namespace frit::device::amd
