#include "backends/cuda/bound_launch.hpp"

#include <algorithm>

#include "support/error.hpp"
#include "support/integer.hpp"

namespace frit::device::cuda {
namespace {

constexpr int max_rank = 5;
constexpr int type_u16 = 1, type_tf32 = 11;
constexpr int element_bytes = 2;
constexpr int no_interleave = 0;
constexpr int swizzle_64_bytes = 2, swizzle_128_bytes = 3;
constexpr int promote_128_bytes = 2;
constexpr int fill_with_zero = 0;
constexpr std::array<std::int64_t, 3> max_grid{0x7fffffff, 0xffff, 0xffff};

/// Drivers up to CUDA 13.1 set a bit that is wrong for small arrays; NVIDIA's libraries clear it.
void correct_small_array(EncodedTensorMap& encoded, std::uint64_t bytes) {
  constexpr int last_faulty_version = 13010;
  constexpr std::uint64_t small_bytes = std::uint64_t{128} << 10;
  constexpr std::uint64_t faulty_bit = std::uint64_t{1} << 21;
  if (driver().version <= last_faulty_version && bytes < small_bytes) {
    encoded.words[1] &= ~faulty_bit;
  }
}

void encode(EncodedTensorMap& encoded, const TensorMap<Word>& map, Address address,
            std::span<const std::int64_t> slots) {
  const auto rank = static_cast<unsigned>(map.sizes.size());
  FRIT_ASSERT(rank <= max_rank && map.strides.size() + 1 == rank && map.box.size() <= rank);
  FRIT_ASSERT(map.windows.empty() || map.windows.size() + 2 == rank);
  std::array<std::uint64_t, max_rank> sizes{}, strides{};
  std::array<unsigned, max_rank> box{}, steps{1, 1, 1, 1, 1};
  std::array<int, max_rank> first{}, last{};
  std::uint64_t bytes = element_bytes;
  for (unsigned d = 0; d < rank; ++d) {
    sizes[d] = map.sizes[d].resolve(slots);
    if (d > 0) strides[d - 1] = map.strides[d - 1].resolve(slots);
    bytes += (sizes[d] - 1) * (d > 0 ? strides[d - 1] : element_bytes);
  }
  std::ranges::copy(map.box, box.begin());
  for (int d = 0; d < count(map.windows); ++d) {
    steps[d + 1] = map.windows[d].stride;
    first[d] = map.windows[d].first;
    last[d] = map.windows[d].last;
  }
  const int swizzle = box[0] * element_bytes == 64 ? swizzle_64_bytes : swizzle_128_bytes;
  const int type = map.rounds_to_tf32 ? type_tf32 : type_u16;
  if (map.rounds_to_tf32) {
    sizes[0] /= 2;
    box[0] /= 2;
  }
  const Driver& api = driver();
  address += map.offset.resolve(slots);
  const Result result =
      map.windows.empty()
          ? api.encode_tiled(&encoded, type, rank, address, sizes.data(), strides.data(),
                             box.data(), steps.data(), no_interleave, swizzle, promote_128_bytes,
                             fill_with_zero)
          : api.encode_windows(&encoded, type, rank, address, sizes.data(), strides.data(),
                               first.data(), last.data(), box[0], box[1], steps.data(),
                               no_interleave, swizzle, promote_128_bytes, fill_with_zero);
  api.check(result, "encode a tensor map");
  correct_small_array(encoded, bytes);
}

}  // namespace

BoundLaunch::BoundLaunch(Launch launch, FunctionHandle function)
    : launch_(std::move(launch)),
      arguments_(launch_.arguments.size()),
      tensor_maps_(launch_.tensor_maps.size()) {
  for (std::int64_t& argument : arguments_) parameters_.push_back(&argument);
  for (EncodedTensorMap& map : tensor_maps_) parameters_.push_back(&map);
  node_.function = function;
  std::ranges::copy(launch_.block, node_.block.begin());
  node_.shared_bytes = static_cast<unsigned>(launch_.shared_bytes);
  node_.parameters = parameters_.data();
}

void BoundLaunch::bind(std::span<const std::int64_t> slots) {
  for (int d = 0; d < count(max_grid); ++d) {
    const std::int64_t blocks = launch_.grid[d].resolve(slots);
    if (blocks > max_grid[d]) {
      refuse("{} needs {} blocks, and CUDA allows {}", launch_.function, blocks, max_grid[d]);
    }
    node_.grid[d] = static_cast<unsigned>(std::max<std::int64_t>(blocks, 0));
  }
  if (is_empty()) return;
  for (int i = 0; i < count(arguments_); ++i) arguments_[i] = launch_.arguments[i].resolve(slots);
  for (int i = 0; i < count(tensor_maps_); ++i) {
    const TensorMap<Word>& map = launch_.tensor_maps[i];
    encode(tensor_maps_[i], map, arguments_.at(map.argument), slots);
  }
}

std::vector<int> BoundLaunch::slots() const {
  std::vector<int> slots;
  const auto add = [&](std::span<const Word> words) {
    for (const Word& word : words) {
      if (word.slot >= 0 && std::ranges::count(slots, word.slot) == 0) slots.push_back(word.slot);
    }
  };
  add(launch_.arguments);
  add(launch_.grid);
  for (const TensorMap<Word>& map : launch_.tensor_maps) {
    add({&map.offset, 1});
    add(map.sizes);
    add(map.strides);
  }
  return slots;
}

bool BoundLaunch::is_empty() const { return std::ranges::count(node_.grid, 0U) > 0; }

}  // namespace frit::device::cuda
