#pragma once

#include <chrono>
#include <functional>
#include <string>

namespace frit {

/// While one exists, its thread reports on reading, importing, compiling and packing a model.
/// `show` gets a line such as "compiling [#####     ] 3 s" up to ten times a second, from a second
/// after such work first began. Where a step that it was told of ends, it gets an empty line. It
/// must not throw.
class ProgressWatcher {
 public:
  explicit ProgressWatcher(std::function<void(const std::string& line)> show);
  ~ProgressWatcher();
  ProgressWatcher(const ProgressWatcher&) = delete;
  ProgressWatcher& operator=(const ProgressWatcher&) = delete;

 private:
  friend class Activity;

  std::function<void(const std::string&)> show_;
  ProgressWatcher* outer_;
  std::chrono::steady_clock::time_point start_, due_;
  bool is_showing_ = false;
};

}  // namespace frit
