#include "backends/amd/bound_launch.hpp"

#include <algorithm>
#include <limits>

#include "backends/amd/pm4.hpp"
#include "support/error.hpp"
#include "support/integer.hpp"

namespace frit::device::amd {

BoundLaunch::BoundLaunch(Launch given, const KernelInfo& info)
    : launch(std::move(given)), kernel(&info) {
  const std::vector<int> sizes = info.parameter_sizes();
  if (sizes.size() != launch.arguments.size()) {
    refuse("the kernel '{}' takes {} arguments, but got {}", info.name, sizes.size(),
           launch.arguments.size());
  }
  if (std::ranges::any_of(sizes, [](std::size_t bytes) { return bytes > sizeof(int64_t); }))
    refuse("the kernel '{}' has a parameter of more than 8 bytes", info.name);
  const int64_t threads = int64_t{launch.block[0]} * launch.block[1] * launch.block[2];
  if (threads > info.most_threads) {
    refuse("the kernel '{}' was compiled for blocks of at most {} threads, not {}", info.name,
           info.most_threads, threads);
  }
  if (const int64_t bytes = launch.shared_bytes + info.descriptor.shared_bytes;
      bytes > pm4::most_lds_bytes) {
    refuse("the kernel '{}' needs {} bytes of shared memory, and a block has {}", info.name, bytes,
           pm4::most_lds_bytes);
  }
}

Groups BoundLaunch::groups(std::span<const int64_t> slots) const {
  Groups groups{};
  for (int d = 0; d < count(groups); ++d) {
    const int64_t blocks = std::max<int64_t>(launch.grid[d].resolve(slots), 0);
    if (blocks > std::numeric_limits<std::uint32_t>::max() / launch.block[d]) {
      refuse("{} needs {} blocks of {} threads, and AMD GPUs allow 2^32 - 1 threads a side",
             launch.function, blocks, launch.block[d]);
    }
    groups[d] = static_cast<std::uint32_t>(blocks);
  }
  return groups;
}

bool BoundLaunch::differs(std::span<const int64_t> a, std::span<const int64_t> b) const {
  const auto changes = [&](const Word& word) { return word.resolve(a) != word.resolve(b); };
  return std::ranges::any_of(launch.arguments, changes) ||
         std::ranges::any_of(launch.grid, changes);
}

std::size_t count_slots(std::span<const Launch> launches) {
  int slots = 0;
  for (const Launch& launch : launches) {
    for (const Word& word : launch.arguments) slots = std::max(slots, word.slot + 1);
    for (const Word& word : launch.grid) slots = std::max(slots, word.slot + 1);
  }
  return slots;
}

}  // namespace frit::device::amd
