#pragma once

#include <condition_variable>
#include <deque>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>

namespace frit::ranks {

/// Runs work in the order in which it was posted, one piece at a time: on a thread of its own, or
/// on the one that waits for it. It is never destroyed.
class Errands {
 public:
  struct Errand {
    std::function<void()> work;
    bool is_done = false;
    std::exception_ptr error;
  };
  using Ticket = std::shared_ptr<Errand>;

  /// Unless it starts `at_once`, the work is left for whoever waits for it or for a later piece.
  Ticket post(std::function<void()> work, bool at_once);
  /// Throws what the work threw.
  void await(const Ticket& ticket);

 private:
  void run_until(const Errand& errand);
  [[noreturn]] void serve();

  std::mutex running_;  ///< held during a piece of work, and guards its outcome
  std::mutex mutex_;    ///< guards the rest
  std::condition_variable posted_;
  std::deque<Ticket> queue_;
  Ticket urgent_;
  bool has_thread_ = false;
};

}  // namespace frit::ranks
