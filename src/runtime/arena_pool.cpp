#include "runtime/arena_pool.hpp"

namespace frit::runtime {

ArenaPool::Demand::Demand(ArenaPool& pool, std::int64_t bytes) : pool_(pool), bytes_(bytes) {
  const std::scoped_lock lock(pool_.mutex_);
  pool_.demands_.insert(bytes_);
  pool_.largest_demand_ = *pool_.demands_.rbegin();
}

ArenaPool::Demand::~Demand() {
  const std::scoped_lock lock(pool_.mutex_);
  pool_.demands_.erase(pool_.demands_.find(bytes_));
  pool_.largest_demand_ = *pool_.demands_.rbegin();
}

Pool<ArenaPool::Arena>::Loan ArenaPool::Demand::borrow() const {
  Pool<Arena>::Loan arena = pool_.arenas_.borrow();
  if (!arena->memory || arena->bytes < bytes_ || arena->bytes > pool_.largest_demand_) {
    arena->memory.reset();  // first, so that the old and the new need not both fit
    arena->memory = pool_.device_.allocate(bytes_);
    arena->bytes = bytes_;
  }
  return arena;
}

}  // namespace frit::runtime
