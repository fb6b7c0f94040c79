#pragma once

#include <set>

#include "runtime/block.hpp"
#include "runtime/pool.hpp"

namespace frit::runtime {

/// The memory for the temporaries of one function's plans on one stream. A call borrows an arena
/// while it queues its launches, so there are as many as there have been calls at one time.
class ArenaPool {
 public:
  struct Arena {
    device::Memory memory;
    std::int64_t bytes = 0;
    std::vector<Block> blocks;  ///< for the temporaries whose sizes depend on symbols
  };

  /// Tells the pool, while it lasts, that a plan needs this much. An arena that is larger than any
  /// plan needs is given up.
  class Demand {
   public:
    Demand(ArenaPool& pool, std::int64_t bytes);
    ~Demand();
    Demand(const Demand&) = delete;
    Demand& operator=(const Demand&) = delete;

    /// Throws OutOfMemory.
    [[nodiscard]] Pool<Arena>::Loan borrow() const;

   private:
    ArenaPool& pool_;
    std::int64_t bytes_;
  };

  explicit ArenaPool(device::Device& device) : device_(device) {}

 private:
  device::Device& device_;
  Pool<Arena> arenas_;
  std::mutex mutex_;  ///< guards `demands_`
  std::multiset<std::int64_t> demands_{0};
  std::atomic<std::int64_t> largest_demand_{0};
};

}  // namespace frit::runtime
