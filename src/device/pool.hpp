#pragma once

#include <map>
#include <mutex>

#include "device/device.hpp"

namespace frit::device {

/// Device memory for one queue. A freed piece serves the next request of its size at once, since
/// the queue runs in order.
class Pool : public std::enable_shared_from_this<Pool> {
 public:
  /// `make` gets memory from the driver, and `wait` returns once what was dropped has gone back.
  /// A freed piece for which `is_shared` holds is dropped, since other code may still use it.
  Pool(std::function<Memory(std::int64_t)> make, std::function<void()> wait,
       std::function<bool(const Memory&)> is_shared = nullptr)
      : make_(std::move(make)), wait_(std::move(wait)), is_shared_(std::move(is_shared)) {}

  Memory allocate(std::int64_t bytes);

 private:
  using Pieces = std::multimap<std::int64_t, Memory>;

  void give_back(std::int64_t size, Memory memory);
  Pieces take_all();

  std::function<Memory(std::int64_t)> make_;
  std::function<void()> wait_;
  std::function<bool(const Memory&)> is_shared_;
  std::mutex mutex_;
  Pieces free_;
  std::int64_t free_bytes_ = 0;
};

}  // namespace frit::device
