#pragma once

#include <chrono>
#include <functional>

namespace frit {

/// While one exists, loops that run on its thread call `check` between trips, about every 20 ms. It
/// ends the call by throwing. The model or function stays usable, and its state is as it was.
class InterruptCheck {
 public:
  explicit InterruptCheck(std::function<void()> check);
  ~InterruptCheck();
  InterruptCheck(const InterruptCheck&) = delete;
  InterruptCheck& operator=(const InterruptCheck&) = delete;

 private:
  friend void poll_interrupt();

  std::function<void()> check_;
  InterruptCheck* outer_;
  std::chrono::steady_clock::time_point due_;
};

/// Calls the innermost InterruptCheck of this thread, if it is time to. It is for loops of one's
/// own.
void poll_interrupt();

}  // namespace frit
