#include "plan/arena.hpp"

#include <algorithm>

#include "support/error.hpp"

namespace frit::plan {
namespace {

constexpr int64_t arena_alignment = 512;  // where OpenCL on NVIDIA's GPUs may start a sub-buffer

void sort_unique(std::vector<int>& list) {
  std::sort(list.begin(), list.end());
  list.erase(std::unique(list.begin(), list.end()), list.end());
}

/// A best-fit allocator whose free blocks remember the kernels that last used them.
class Allocator {
 public:
  int64_t take(int64_t bytes, std::vector<int>& last_users) {
    auto best = free_.end();
    for (auto block = free_.begin(); block != free_.end(); ++block) {
      if (block->second.bytes >= bytes &&
          (best == free_.end() || block->second.bytes < best->second.bytes))
        best = block;
    }
    if (best == free_.end()) {
      if (free_.empty() || free_.rbegin()->first + free_.rbegin()->second.bytes != end_)
        free_[end_] = {};
      best = std::prev(free_.end());
      best->second.bytes = bytes;
      if (__builtin_add_overflow(best->first, bytes, &end_))
        throw OutOfMemory("out of memory: the intermediate tensors are too large");
    }
    const int64_t offset = best->first;
    Block block = std::move(best->second);
    free_.erase(best);
    last_users.insert(last_users.end(), block.users.begin(), block.users.end());
    if (block.bytes > bytes) free_[offset + bytes] = {block.bytes - bytes, std::move(block.users)};
    return offset;
  }

  void release(int64_t offset, int64_t bytes, std::vector<int> users) {
    auto block = free_.emplace(offset, Block{bytes, std::move(users)}).first;
    if (block != free_.begin() && merge_next(std::prev(block)))
      block = std::prev(free_.upper_bound(offset));
    merge_next(block);
  }

  [[nodiscard]] int64_t size() const { return end_; }

 private:
  struct Block {
    int64_t bytes = 0;
    std::vector<int> users;
  };

  bool merge_next(std::map<int64_t, Block>::iterator block) {
    const auto next = std::next(block);
    if (next == free_.end() || block->first + block->second.bytes != next->first) return false;
    block->second.bytes += next->second.bytes;
    block->second.users.insert(block->second.users.end(), next->second.users.begin(),
                               next->second.users.end());
    sort_unique(block->second.users);
    free_.erase(next);
    return true;
  }

  std::map<int64_t, Block> free_;
  int64_t end_ = 0;
};

/// Drops the dependencies that others imply, tracking the ancestors among the last 64 kernels.
void drop_implied(std::vector<std::vector<int>>& after) {
  constexpr int window = 64;
  std::vector<std::uint64_t> ancestors(after.size());
  std::vector<int> settled(after.size());  // every kernel below this number is an ancestor
  for (int k = 0; k < count(after); ++k) {
    sort_unique(after[k]);
    std::vector<int> kept;
    for (auto earlier = after[k].rbegin(); earlier != after[k].rend(); ++earlier) {
      const int distance = k - *earlier;
      if (*earlier < settled[k] ||
          (distance <= window && ((ancestors[k] >> (distance - 1)) & 1U) != 0))
        continue;
      kept.insert(kept.begin(), *earlier);
      settled[k] = std::max(settled[k], settled[*earlier]);
      if (distance <= window) ancestors[k] |= (ancestors[*earlier] << 1U | 1U) << (distance - 1);
    }
    while (settled[k] < k && k - settled[k] <= window &&
           ((ancestors[k] >> (k - settled[k] - 1)) & 1U) != 0)
      ++settled[k];
    after[k] = std::move(kept);
  }
}

}  // namespace

Arena plan_arena(const std::vector<ir::Kernel>& kernels, const ir::Buffers& buffers, bool reuse) {
  Arena arena{0, std::vector<int64_t>(buffers.size(), -1), {}, {}};
  std::vector<std::vector<int>> users(buffers.size());
  std::vector<std::vector<int>> touched;
  for (int k = 0; k < count(kernels); ++k) {
    std::vector<int> list = kernels[k].reads();
    for (const int buffer : kernels[k].writes()) list.push_back(buffer);
    sort_unique(list);
    for (const int buffer : list) users[buffer].push_back(k);
    touched.push_back(std::move(list));
  }
  const auto in_arena = [&](int buffer) {
    return buffers[buffer].role == ir::Role::temporary && !buffers[buffer].constant;
  };
  const auto bytes_of = [&](int buffer) {
    return round_up(std::max<int64_t>(buffers[buffer].max_bytes(), 1), arena_alignment);
  };
  Allocator allocator;
  std::vector<int> writer(buffers.size(), -1);
  for (int k = 0; k < count(kernels); ++k) {
    std::vector<int> producers;
    for (const int buffer : touched[k]) {
      if (writer[buffer] >= 0) producers.push_back(writer[buffer]);
    }
    sort_unique(producers);
    arena.producers.push_back(producers);
    arena.after.push_back(producers);
    for (const int buffer : kernels[k].writes()) {
      for (int earlier = 0; buffers[buffer].aliased && earlier < k; ++earlier)
        arena.after.back().push_back(earlier);
      for (int u = 0; users[buffer][u] < k; ++u) arena.after.back().push_back(users[buffer][u]);
      writer[buffer] = k;
      if (in_arena(buffer) && arena.offsets[buffer] < 0)
        arena.offsets[buffer] = allocator.take(bytes_of(buffer), arena.after.back());
    }
    for (const int buffer : touched[k]) {
      if (reuse && in_arena(buffer) && users[buffer].back() == k)
        allocator.release(arena.offsets[buffer], bytes_of(buffer), users[buffer]);
    }
  }
  drop_implied(arena.after);
  arena.bytes = allocator.size();
  return arena;
}

}  // namespace frit::plan
