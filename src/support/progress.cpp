#include "support/progress.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "support/interrupt.hpp"

namespace frit {
namespace {

thread_local ProgressWatcher* innermost_watcher = nullptr;
thread_local Activity* innermost_activity = nullptr;

}  // namespace

ProgressWatcher::ProgressWatcher(std::function<void(const std::string&)> show)
    : show_(std::move(show)), outer_(std::exchange(innermost_watcher, this)) {}

ProgressWatcher::~ProgressWatcher() { innermost_watcher = outer_; }

Activity::Activity(std::string_view name, std::int64_t total)
    : name_(name), total_(total), outer_(std::exchange(innermost_activity, this)) {
  report();
}

Activity::~Activity() {
  innermost_activity = outer_;
  ProgressWatcher* watcher = innermost_watcher;
  if (outer_ == nullptr && watcher != nullptr && std::exchange(watcher->is_showing_, false))
    watcher->show_("");
}

void Activity::advance(std::int64_t amount) {
  done_ += amount;
  poll_interrupt();
}

void Activity::report() {
  using Clock = std::chrono::steady_clock;
  ProgressWatcher* watcher = innermost_watcher;
  const Activity* shown = innermost_activity;
  if (watcher == nullptr || shown == nullptr) return;
  const Clock::time_point now = Clock::now();
  if (watcher->start_ == Clock::time_point()) {
    watcher->start_ = now;
    watcher->due_ = now + std::chrono::seconds(1);
  }
  if (now < watcher->due_) return;
  watcher->due_ = now + std::chrono::milliseconds(100);
  for (const Activity* outer = shown->outer_; outer != nullptr; outer = outer->outer_) {
    if (outer->total_ > 0) shown = outer;
  }
  std::string line(shown->name_);
  if (const std::int64_t total = shown->total_; total > 0) {
    constexpr int width = 30;
    const std::int64_t filled = width * std::min(shown->done_.load(), total) / total;
    line += fmt::format(" [{:<{}}]", std::string(filled, '#'), width);
  }
  const auto seconds = std::chrono::duration_cast<std::chrono::seconds>(now - watcher->start_);
  watcher->is_showing_ = true;
  watcher->show_(fmt::format("{} {} s", line, seconds.count()));
}

}  // namespace frit
