#include "device/releases.hpp"

#include <frit/error.hpp>
#include <thread>

namespace frit::device {
namespace {

thread_local bool is_server = false;

}  // namespace

std::function<void(std::byte*)> Releases::deferred(std::shared_ptr<void> owner,
                                                   std::function<void()> release, Marker marker) {
  return [self = shared_from_this(), owner = std::move(owner), release = std::move(release),
          marker = std::move(marker)](std::byte*) mutable {
    owner.reset();
    if (!release) return;
    try {
      self->add(marker(), release);
    } catch (const Error&) {
      // The device is lost, and runs no more kernels.
      release();
    }
  };
}

void Releases::add(std::shared_ptr<Event> event, std::function<void()> release) {
  const std::lock_guard lock(mutex_);
  if (!serving_) std::thread([self = shared_from_this()] { self->serve(); }).detach();
  serving_ = true;
  queue_.emplace_back(std::move(event), std::move(release));
  ++added_;
  changed_.notify_all();
}

void Releases::flush() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this, wanted = added_] { return is_server || called_ >= wanted; });
}

void Releases::serve() {
  constexpr std::chrono::milliseconds linger{200};  // outlasts the gap between two frames
  is_server = true;
  std::unique_lock lock(mutex_);
  while (changed_.wait_for(lock, linger, [this] { return !queue_.empty(); })) {
    {
      const auto [event, release] = std::move(queue_.front());
      queue_.pop_front();
      lock.unlock();
      try {
        event->wait();
      } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
        // After a fault no kernel runs any more, and the next call on the device reports it.
      }
      release();
    }
    lock.lock();
    ++called_;
    changed_.notify_all();
  }
  serving_ = false;
}

}  // namespace frit::device
