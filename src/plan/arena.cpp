#include "plan/arena.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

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
  /// Unless it is `tight`, a small tensor leaves a huge block whole for the next huge one.
  int64_t take(int64_t bytes, std::vector<int>& last_users, bool tight) {
    constexpr int64_t huge = int64_t{32} << 20, small_share = 256;
    auto best = free_.end();
    for (auto block = free_.begin(); block != free_.end(); ++block) {
      if (block->second.bytes >= bytes &&
          (best == free_.end() || block->second.bytes < best->second.bytes))
        best = block;
    }
    if (!tight && best != free_.end() && best->second.bytes >= huge &&
        bytes < best->second.bytes / small_share)
      return std::exchange(end_, end_ + bytes);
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

  /// By how much `take` would raise size().
  [[nodiscard]] int64_t growth_for(int64_t bytes) const {
    int64_t at_end = 0;
    for (const auto& [offset, block] : free_) {
      if (block.bytes >= bytes) return 0;
      if (offset + block.bytes == end_) at_end = block.bytes;
    }
    return bytes - at_end;
  }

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

/// The allocator that grows least for these bytes and stays within the limit, or else a new one.
int choose_allocator(std::vector<Allocator>& allocators, int64_t bytes, int64_t limit) {
  if (limit == 0) return 0;
  std::pair best{bytes, count(allocators)};
  for (int a = 0; a < count(allocators); ++a) {
    const int64_t growth = allocators[a].growth_for(bytes);
    if (allocators[a].size() == 0 || growth <= limit - allocators[a].size())
      best = std::min(best, {growth, a});
  }
  if (best.second == count(allocators)) allocators.emplace_back();
  return best.second;
}

/// Hands out whole blocks, by their typical sizes.
class BlockList {
 public:
  int take(const ir::Expr& bytes, std::vector<int>& last_users) {
    // A block of the very size is best, then the smallest that is large enough, then the largest.
    const auto misfit = [&](int block) {
      const int64_t spare = sizes_[block]->typical - bytes->typical;
      return std::tuple(sizes_[block] != bytes, spare < 0, std::abs(spare));
    };
    int best = -1;
    for (const auto& [block, users] : free_) {
      if (best < 0 || misfit(block) < misfit(best)) best = block;
    }
    // A small tensor that lasts long would keep a large block from those that need it.
    constexpr int64_t most_waste = 4;
    if (best < 0 || sizes_[best]->typical / most_waste > bytes->typical) {
      sizes_.push_back(bytes);
      members_.push_back({bytes});
      return count(sizes_) - 1;
    }
    last_users.insert(last_users.end(), free_[best].begin(), free_[best].end());
    free_.erase(best);
    if (std::ranges::count(members_[best], bytes) == 0) {
      members_[best].push_back(bytes);
      sizes_[best] = maximum(sizes_[best], bytes);
    }
    return best;
  }

  /// A block that `take` never hands out.
  int add(int64_t bytes) {
    sizes_.emplace_back(bytes);
    members_.emplace_back();
    return count(sizes_) - 1;
  }

  void release(int block, std::vector<int> users) { free_[block] = std::move(users); }

  /// Numbers the blocks from the largest down, so that the parts of a plan can share them.
  void finish(Arena& arena) const {
    std::vector<int> order(sizes_.size()), numbers(sizes_.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(), [&](int b) { return sizes_[b]->typical; });
    for (const int block : order) {
      numbers[block] = count(arena.blocks);
      arena.blocks.push_back(sizes_[block]);
    }
    for (int& block : arena.block_of) block = block < 0 ? block : numbers[block];
  }

 private:
  ir::Exprs sizes_;
  std::vector<ir::Exprs> members_;
  std::map<int, std::vector<int>> free_;  ///< with the kernels that last used them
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

Arena plan_arena(const std::vector<ir::Kernel>& kernels, const ir::Buffers& buffers, bool reuse,
                 int64_t largest_buffer) {
  Arena arena{.offsets = std::vector<int64_t>(buffers.size(), -1),
              .block_of = std::vector<int>(buffers.size(), -1)};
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
    return round_up(std::max<int64_t>(buffers[buffer].typical_bytes(), 1), arena_alignment);
  };
  std::vector<Allocator> allocators(1);
  std::vector<int> allocator_of(buffers.size());
  BlockList blocks;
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
      if (!in_arena(buffer) || arena.offsets[buffer] >= 0) continue;
      if (const ir::Expr bytes = buffers[buffer].bytes(); (bytes->uses & ir::uses_symbol) != 0) {
        arena.block_of[buffer] = blocks.take(bytes, arena.after.back());
        arena.offsets[buffer] = 0;
      } else {
        allocator_of[buffer] = choose_allocator(allocators, bytes_of(buffer), largest_buffer);
        arena.offsets[buffer] = allocators[allocator_of[buffer]].take(
            bytes_of(buffer), arena.after.back(), largest_buffer > 0);
      }
    }
    for (const int buffer : touched[k]) {
      if (!reuse || !in_arena(buffer) || users[buffer].back() != k) continue;
      // Recurrences are small and slow, so they should not wait for each other's memory.
      if (kernels[k].pattern == ir::Pattern::recurrence) continue;
      if (arena.block_of[buffer] >= 0) {
        blocks.release(arena.block_of[buffer], users[buffer]);
      } else {
        allocators[allocator_of[buffer]].release(arena.offsets[buffer], bytes_of(buffer),
                                                 users[buffer]);
      }
    }
  }
  drop_implied(arena.after);
  arena.bytes = allocators[0].size();
  for (int a = 1; a < count(allocators); ++a) {
    const int block = blocks.add(allocators[a].size());
    for (int buffer = 0; buffer < count(buffers); ++buffer) {
      if (allocator_of[buffer] == a) arena.block_of[buffer] = block;
    }
  }
  blocks.finish(arena);
  return arena;
}

}  // namespace frit::plan
