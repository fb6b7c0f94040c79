#include "device/pool.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "support/error.hpp"
#include "support/integer.hpp"

namespace frit::device {
namespace {

constexpr int64_t retained_bytes = int64_t{1} << 30;

/// Sizes go up by an eighth at most, so that similar requests share pieces.
int64_t size_class(int64_t bytes) {
  constexpr int64_t page = 4096, huge_page = int64_t{2} << 20, largest = int64_t{1} << 60;
  bytes = std::clamp<int64_t>(bytes, 1, largest);
  const auto eighth = static_cast<int64_t>(std::bit_floor(static_cast<std::uint64_t>(bytes)) / 8);
  return round_up(bytes, std::clamp(eighth, page, huge_page));
}

}  // namespace

Memory Pool::allocate(int64_t bytes) {
  const int64_t size = size_class(bytes);
  Memory memory;
  {
    const std::lock_guard lock(mutex_);
    if (auto entry = free_.extract(size)) {
      memory = std::move(entry.mapped());
      free_bytes_ -= size;
    }
  }
  for (int attempt = 0; !memory; ++attempt) {
    try {
      memory = make_(size);
    } catch (const OutOfMemory&) {
      if (attempt > 0) throw OutOfMemory(fmt::format("the GPU has no room for {} bytes", bytes));
      take_all();
      wait_();
    }
  }
  std::byte* address = memory.get();
  return {address, [pool = shared_from_this(), size, held = std::move(memory)](std::byte*) mutable {
            std::exchange(pool, nullptr)->give_back(size, std::move(held));
          }};
}

void Pool::give_back(int64_t size, Memory memory) {
  if (size > retained_bytes || (is_shared_ && is_shared_(memory))) return;
  Pieces dropped;  // outlives the lock, since the driver may wait
  const std::lock_guard lock(mutex_);
  if (free_bytes_ + size > retained_bytes) {
    dropped = std::exchange(free_, {});
    free_bytes_ = 0;
  }
  free_.emplace(size, std::move(memory));
  free_bytes_ += size;
}

Pool::Pieces Pool::take_all() {
  const std::lock_guard lock(mutex_);
  free_bytes_ = 0;
  return std::exchange(free_, {});
}

}  // namespace frit::device
