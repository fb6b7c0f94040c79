#pragma once

#include <atomic>
#include <cstdint>
#include <frit/progress.hpp>
#include <string_view>

namespace frit {

/// A step that may take long, for the ProgressWatcher of the thread that makes it. The watcher
/// hears of the outermost one that has a total, or else of the innermost.
class Activity {
 public:
  /// `total` is in any unit, and 0 if it is not known.
  explicit Activity(std::string_view name, std::int64_t total = 0);
  ~Activity();
  Activity(const Activity&) = delete;
  Activity& operator=(const Activity&) = delete;

  /// Any thread may call it. It polls for an interrupt, and so may throw.
  void advance(std::int64_t amount = 1);

  /// Tells this thread's watcher how things stand, if it is time to.
  static void report();

 private:
  std::string_view name_;
  std::int64_t total_;
  std::atomic<std::int64_t> done_{0};
  Activity* outer_;
};

}  // namespace frit
