#include "runtime/result_pool.hpp"

#include "runtime/block.hpp"
#include "support/error.hpp"

#include <algorithm>

namespace frit::runtime {

/// Blocks of one size, linked through their first bytes. A result may outlive its pool, so the list
/// lasts until the pool has closed it and every block is back.
class ResultPool::FreeList {
 public:
  /// For the pool's thread alone.
  void* take(std::size_t bytes) {
    if (taken_ == nullptr) taken_ = released_.exchange(nullptr, std::memory_order_acquire);
    if (taken_ != nullptr) return std::exchange(taken_, taken_->next);
    void* block = ::operator new(bytes);
    ++owners_;
    return block;
  }

  void release(void* memory) {
    auto* block = new (memory) Link{released_.load(std::memory_order_relaxed)};
    while (block->next != &closed_) {
      if (released_.compare_exchange_weak(block->next, block, std::memory_order_release)) return;
    }
    ::operator delete(block);
    lose_owners(1);
  }

  void close() {
    std::size_t freed = 0;
    for (Link* block : {taken_, released_.exchange(&closed_, std::memory_order_acquire)}) {
      for (; block != nullptr; ++freed) ::operator delete(std::exchange(block, block->next));
    }
    lose_owners(freed + 1);
  }

 private:
  struct Link {
    Link* next;
  };

  void lose_owners(std::size_t number) {
    if (owners_.fetch_sub(number, std::memory_order_acq_rel) == number) delete this;
  }

  Link* taken_ = nullptr;
  std::atomic<Link*> released_{nullptr};  ///< points at `closed_` once the pool is gone
  Link closed_{};
  std::atomic<std::size_t> owners_{1};  ///< the pool, and each block that exists
};

/// The standard library copies an allocator many times for each handle, so it holds no count.
template <class Object>
class ResultPool::Allocator {
 public:
  using value_type = Object;

  explicit Allocator(FreeList* from) : blocks(from) {}
  template <class Other>
  Allocator(const Allocator<Other>& other) : blocks(other.blocks) {}

  Object* allocate(std::size_t /*one*/) {
    return static_cast<Object*>(blocks->take(sizeof(Object)));
  }
  void deallocate(Object* object, std::size_t /*one*/) { blocks->release(object); }
  friend bool operator==(const Allocator&, const Allocator&) = default;

  FreeList* blocks;
};

ResultPool::ResultPool() : free_list_(new FreeList) {}
ResultPool::~ResultPool() { free_list_->close(); }

Share ResultPool::take(device::Device& device, int output, DType dtype, const Shape& shape) {
  constexpr std::size_t most_entries = 8;
  if (output >= count(entries_)) entries_.resize(output + 1);
  std::vector<Entry>& entries = entries_[output];
  auto bytes = static_cast<int64_t>(size_of(dtype));
  for (const int64_t size : shape) {
    if (__builtin_mul_overflow(bytes, size, &bytes) || bytes > ir::wide_ceiling)
      throw OutOfMemory(fmt::format("out of memory: a result of shape {} is too large",
                                    ir::to_string(ir::to_shape(shape))));
  }
  bool has_grown = false;
  for (Entry& entry : entries) {
    Storage& storage = *entry.keeper;
    has_grown = has_grown || entry.capacity < bytes;
    if (entry.keeper.is_claimed() || entry.capacity < bytes) continue;
    // A result that was exported has given this memory away.
    if (storage.memory.get() != entry.address || storage.wrapped) {
      entry.capacity = -1;
      continue;
    }
    storage.dtype = dtype;
    storage.shape = shape;
    storage.extent = {0, bytes};
    return entry.keeper.reclaim();
  }
  // What is still unclaimed is of no use. Results that are kept for long leave the pool too, to
  // make room for those that come back.
  std::erase_if(entries, [](const Entry& entry) { return !entry.keeper.is_claimed(); });
  if (entries.size() == most_entries) entries.erase(entries.begin());
  const int64_t capacity = has_grown ? Block::with_room(bytes) : bytes;
  Share fresh(Storage{device.allocate(capacity), dtype, shape, {}, {0, bytes}});
  entries.push_back({Share::Keeper(fresh), fresh->memory.get(), capacity});
  return fresh;
}

Handle ResultPool::make_tensor(const std::shared_ptr<Stream>& stream, Share elements) {
  return std::allocate_shared<TensorState>(Allocator<TensorState>(free_list_), stream,
                                           std::move(elements));
}

}  // namespace frit::runtime
