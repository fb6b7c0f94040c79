#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>

#include "device/device.hpp"

namespace frit::device {

/// Calls functions once events have passed, on a thread that exists while there are some to call.
/// A driver's own callbacks would forbid them to call that driver, as freeing a buffer does.
class Releases : public std::enable_shared_from_this<Releases> {
 public:
  /// Gives an event behind the work that has been queued.
  using Marker = std::function<std::shared_ptr<Event>()>;

  /// The deleter of imported memory. It keeps `owner`, and calls `release`, if there is one, once
  /// the work until it is itself called has completed.
  std::function<void(std::byte*)> deferred(std::shared_ptr<void> owner,
                                           std::function<void()> release, Marker marker);
  void add(std::shared_ptr<Event> event, std::function<void()> release);
  /// Returns when the functions added so far have been called, unless one of them calls it.
  void flush();

 private:
  void serve();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::pair<std::shared_ptr<Event>, std::function<void()>>> queue_;
  std::int64_t added_ = 0, called_ = 0;
  bool serving_ = false;
};

}  // namespace frit::device
