#include "support/interrupt.hpp"

#include <utility>

#include "support/progress.hpp"

namespace frit {
namespace {

thread_local InterruptCheck* innermost_check = nullptr;

}  // namespace

InterruptCheck::InterruptCheck(std::function<void()> check)
    : check_(std::move(check)), outer_(std::exchange(innermost_check, this)) {}

InterruptCheck::~InterruptCheck() { innermost_check = outer_; }

void poll_interrupt() {
  using Clock = std::chrono::steady_clock;
  Activity::report();
  InterruptCheck* check = innermost_check;
  if (check == nullptr) return;
  const Clock::time_point now = Clock::now();
  if (now < check->due_) return;
  const bool is_first = check->due_ == Clock::time_point();
  check->due_ = now + poll_interval;
  if (!is_first) check->check_();
}

}  // namespace frit
