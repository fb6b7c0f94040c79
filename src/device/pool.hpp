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
  Pool(std::function<Memory(std::int64_t)> make, std::function<void()> wait)
      : make_(std::move(make)), wait_(std::move(wait)) {}

  Memory allocate(std::int64_t bytes);

 private:
  using Pieces = std::multimap<std::int64_t, Memory>;

  void give_back(std::int64_t size, Memory memory);
  Pieces take_all();

  std::function<Memory(std::int64_t)> make_;
  std::function<void()> wait_;
  std::mutex mutex_;
  Pieces free_;
  std::int64_t free_bytes_ = 0;
};

}  // namespace frit::device
