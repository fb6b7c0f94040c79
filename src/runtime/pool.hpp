#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

namespace frit::runtime {

/// Lends each of its items to one thread at a time, and makes another when all are out. With one
/// thread it takes no lock and, after the first loan, allocates nothing.
template <class Item>
class Pool {
 public:
  struct Return {
    Pool* pool;
    void operator()(Item* item) const { pool->give_back(item); }
  };
  /// It must end before the pool does.
  using Loan = std::unique_ptr<Item, Return>;

  Pool() = default;
  ~Pool() { delete first_.load(); }
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;

  Loan borrow() {
    if (Item* item = first_.exchange(nullptr, std::memory_order_acquire)) return {item, {this}};
    const std::scoped_lock lock(mutex_);
    if (others_.empty()) {
      // Giving an item back must not fail, so its place is reserved now.
      others_.reserve(++made_);
      return {new Item(), {this}};
    }
    Loan loan(others_.back().release(), {this});
    others_.pop_back();
    return loan;
  }

 private:
  void give_back(Item* item) {
    Item* none = nullptr;
    if (first_.compare_exchange_strong(none, item, std::memory_order_release)) return;
    const std::scoped_lock lock(mutex_);
    others_.emplace_back(item);
  }

  std::atomic<Item*> first_{nullptr};
  std::mutex mutex_;  ///< guards the two below
  std::vector<std::unique_ptr<Item>> others_;
  std::size_t made_ = 0;
};

}  // namespace frit::runtime
