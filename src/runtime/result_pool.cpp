#include "runtime/result_pool.hpp"

#include <algorithm>

namespace frit::runtime {

/// Blocks of one size, linked through their first bytes.
class ResultPool::FreeList {
 public:
  FreeList() = default;
  ~FreeList() {
    for (Link* block : {taken_, released_.load()}) {
      while (block != nullptr) ::operator delete(std::exchange(block, block->next));
    }
  }
  FreeList(const FreeList&) = delete;
  FreeList& operator=(const FreeList&) = delete;

  /// For the pool's thread alone.
  void* take(std::size_t bytes) {
    if (taken_ == nullptr) taken_ = released_.exchange(nullptr, std::memory_order_acquire);
    return taken_ == nullptr ? ::operator new(bytes) : std::exchange(taken_, taken_->next);
  }

  void release(void* memory) {
    auto* block = new (memory) Link{released_.load(std::memory_order_relaxed)};
    while (!released_.compare_exchange_weak(block->next, block, std::memory_order_release)) {
    }
  }

 private:
  struct Link {
    Link* next;
  };

  Link* taken_ = nullptr;
  std::atomic<Link*> released_{nullptr};
};

/// Each handle keeps a copy, so that it may outlive the pool.
template <class Object>
class ResultPool::Allocator {
 public:
  using value_type = Object;

  explicit Allocator(std::shared_ptr<FreeList> from) : blocks(std::move(from)) {}
  template <class Other>
  Allocator(const Allocator<Other>& other) : blocks(other.blocks) {}

  Object* allocate(std::size_t /*one*/) {
    return static_cast<Object*>(blocks->take(sizeof(Object)));
  }
  void deallocate(Object* object, std::size_t /*one*/) { blocks->release(object); }
  friend bool operator==(const Allocator&, const Allocator&) = default;

  std::shared_ptr<FreeList> blocks;
};

Share ResultPool::take(device::Device& device, int output, DType dtype, const Shape& shape) {
  constexpr std::size_t most_entries = 8;
  if (output >= count(entries_)) entries_.resize(output + 1);
  std::vector<Entry>& entries = entries_[output];
  auto bytes = static_cast<int64_t>(size_of(dtype));
  for (const int64_t size : shape) bytes *= size;
  for (Entry& entry : entries) {
    Storage& storage = entry.ledger->storage;
    if (entry.ledger->is_claimed() || entry.capacity < bytes) continue;
    // A result that was exported has given this memory away.
    if (storage.memory.get() != entry.address || storage.wrapped) {
      entry.capacity = -1;
      continue;
    }
    storage.dtype = dtype;
    storage.shape = shape;
    storage.extent = {0, bytes};
    return Share(entry.ledger);
  }
  // What is still unclaimed is of no use. Results that are kept for long leave the pool too, to
  // make room for those that come back.
  std::erase_if(entries, [](const Entry& entry) { return !entry.ledger->is_claimed(); });
  if (entries.size() == most_entries) entries.erase(entries.begin());
  const auto ledger = std::make_shared<Share::Ledger>(allocate_storage(device, dtype, shape));
  entries.push_back({ledger, ledger->storage.memory.get(), bytes});
  return Share(ledger);
}

Handle ResultPool::make_tensor(const std::shared_ptr<Stream>& stream, Share elements) {
  if (!free_list_) free_list_ = std::make_shared<FreeList>();
  return std::allocate_shared<TensorState>(Allocator<TensorState>(free_list_), stream,
                                           std::move(elements));
}

}  // namespace frit::runtime
