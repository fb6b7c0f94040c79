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

/// The last block of an output that came back after it had left the pool, as an exported result's
/// does. The host's allocator would return it to the system, and its pages would fault in again.
class ResultPool::Spare : public std::enable_shared_from_this<Spare> {
 public:
  /// That block if it suits `bytes`, or a new one of at least `capacity`, which gets its size.
  device::Memory lend(device::Device& device, int64_t bytes, int64_t& capacity) {
    auto [block, held] = exchange({}, 0);
    if (block && held >= bytes && held <= 2 * Block::with_room(device, bytes)) {
      capacity = held;
    } else {
      if (block && held < bytes) capacity = Block::with_room(device, bytes);
      block.reset();
      block = device.allocate(capacity);
    }
    std::byte* address = block.get();
    return {address, [home = weak_from_this(), block = std::move(block),
                      capacity](std::byte* /*address*/) mutable {
              if (const std::shared_ptr<Spare> spare = home.lock())
                spare->exchange(std::move(block), capacity);
            }};
  }

 private:
  std::pair<device::Memory, int64_t> exchange(device::Memory block, int64_t capacity) {
    const std::scoped_lock lock(mutex_);
    return std::exchange(kept_, {std::move(block), capacity});
  }

  std::mutex mutex_;
  std::pair<device::Memory, int64_t> kept_;  ///< with its capacity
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
  int64_t capacity = has_grown ? Block::with_room(device, bytes) : bytes;
  // On another device, whoever had the block may still have work queued on it.
  const bool is_spared = device.is_host();
  while (is_spared && output >= count(spares_)) spares_.push_back(std::make_shared<Spare>());
  device::Memory memory =
      is_spared ? spares_[output]->lend(device, bytes, capacity) : device.allocate(capacity);
  Share fresh(Storage{std::move(memory), dtype, shape, {}, {0, bytes}});
  entries.push_back({Share::Keeper(fresh), fresh->memory.get(), capacity});
  return fresh;
}

Handle ResultPool::make_tensor(const std::shared_ptr<Stream>& stream, Share elements) {
  return std::allocate_shared<TensorState>(Allocator<TensorState>(free_list_), stream,
                                           std::move(elements));
}

}  // namespace frit::runtime
