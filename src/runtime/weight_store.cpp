#include "runtime/weight_store.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "support/error.hpp"
#include "support/memory.hpp"

namespace frit::runtime {
namespace {

/// OpenCL promises no larger allocation. Only a single weight that is larger makes one.
constexpr int64_t largest_allocation = int64_t{128} << 20;

/// Lays weights one after another into allocations of a limited size.
struct Allocations {
  explicit Allocations(const Target& target)
      : limit(target.largest_buffer > 0 ? std::min(target.largest_buffer, largest_allocation)
                                        : largest_allocation) {}

  /// The number of the allocation, and the offset in it.
  std::pair<int, int64_t> add(int64_t bytes) {
    if (sizes.empty() || sizes.back() + bytes > limit) sizes.push_back(0);
    return {count(sizes) - 1, std::exchange(sizes.back(), sizes.back() + bytes)};
  }

  int64_t limit;
  std::vector<int64_t> sizes;
};

}  // namespace

device::Memory WeightStore::to_device(const ir::Array& bytes) {
  if (device_.is_host()) return std::const_pointer_cast<std::byte>(bytes.data);
  device::Memory memory = device_.allocate(bytes.bytes());
  device_.upload(memory.get(), bytes.data.get(), bytes.bytes());
  return memory;
}

ir::Array WeightStore::part_of_shared_block(int64_t bytes) {
  device::Memory block = shared_block_.allocation.lock();
  if (!block || shared_block_.offset + bytes > largest_allocation) {
    block = allocate_host(largest_allocation);
    shared_block_ = {block, 0};
  }
  const int64_t offset = std::exchange(shared_block_.offset, shared_block_.offset + bytes);
  return {u8, {bytes}, {block, block.get() + offset}};
}

WeightStore::Places WeightStore::pack(const plan::Weights& weights, const plan::MapRunner& run_map,
                                      bool is_one_of_many) {
  const std::vector<Digest> keys = plan::keys_of(weights);
  const std::scoped_lock lock(mutex_);
  std::erase_if(entries_, [](const auto& entry) { return entry.second.allocation.expired(); });
  Places places;
  Allocations allocations(device_.target());
  std::map<Digest, std::pair<int, int64_t>> missing;
  std::vector<int> to_pack;
  for (int p = 0; p < count(keys); ++p) {
    const auto found = entries_.find(keys[p]);
    if (device::Memory memory =
            found == entries_.end() ? nullptr : found->second.allocation.lock()) {
      places[weights.pieces[p].offset] = {std::move(memory), found->second.offset};
    } else if (!missing.contains(keys[p])) {
      missing[keys[p]] = allocations.add(weights.pieces[p].bytes);
      to_pack.push_back(p);
    }
  }
  std::vector<ir::Array> blocks;
  for (const int64_t bytes : allocations.sizes) {
    constexpr int64_t smallest_shared = int64_t{1} << 20;
    const bool shares = is_one_of_many && device_.is_host() && bytes >= smallest_shared &&
                        bytes <= largest_allocation / 4;
    blocks.push_back(shares ? part_of_shared_block(bytes) : ir::Array::allocate(u8, {bytes}));
  }
  std::vector<std::byte*> destinations(keys.size());
  for (const int p : to_pack) {
    const auto [block, offset] = missing.at(keys[p]);
    destinations[p] = blocks[block].writable() + offset;
  }
  plan::pack(weights, destinations, run_map);
  std::vector<device::Memory> memory;
  for (ir::Array& block : blocks) memory.push_back(to_device(std::exchange(block, {})));
  for (int p = 0; p < count(keys); ++p) {
    if (!missing.contains(keys[p])) continue;
    const auto [block, offset] = missing.at(keys[p]);
    places[weights.pieces[p].offset] = {memory[block], offset};
    entries_[keys[p]] = {memory[block], offset};
  }
  return places;
}

WeightStore::Places WeightStore::adopt(const plan::Plan& plan) {
  const int64_t total = plan.weights.bytes();
  std::set<int64_t> starts;
  const auto note = [&](const device::Word& word) {
    if (word.slot != plan::weights_slot || word.offset == total) return;
    if (word.offset < 0 || word.offset > total) refuse("a launch reads outside the plan's weights");
    starts.insert(word.offset);
  };
  for (const plan::Plan& list : plan::lists_of(plan)) {
    for (const device::Launch& launch : list.launches)
      std::ranges::for_each(launch.arguments, note);
  }
  Allocations allocations(device_.target());
  std::map<int64_t, std::pair<int, int64_t>> spots;
  for (auto start = starts.begin(); start != starts.end(); ++start) {
    const int64_t end = std::next(start) == starts.end() ? total : *std::next(start);
    spots[*start] = allocations.add(end - *start);
  }
  Places places;
  device::Memory memory;
  for (const auto& [start, spot] : spots) {
    const auto [block, offset] = spot;
    if (offset == 0) {
      memory = to_device(
          {u8, {allocations.sizes[block]}, {plan.weights.data, plan.weights.data.get() + start}});
    }
    places[start] = {memory, offset};
  }
  return places;
}

}  // namespace frit::runtime
