#pragma once

#include <cstdint>
#include <string>

/// The schedules of the CPU skeletons; see ir::Schedule. A stencil's is in common/stencil.hpp. The
/// other skeletons have one way to run a kernel, which they work out as they write its loops.
namespace frit::schedule::cpu {

/// The results that stay in registers while a product is summed.
struct TileShape {
  int rows = 1;
  int vectors = 1;  ///< in each row
  friend bool operator==(const TileShape&, const TileShape&) = default;
};

/// The kernel's outer axes are its batch axes, one row axis if `has_rows`, and one column axis.
struct ContractionSchedule {
  TileShape tile;
  int64_t block_depth = 1;  ///< the terms that a tile sums before it moves to other rows
  bool has_rows = true;
  /// Whether to copy the rows of a left operand with several inner axes to scratch memory, even if
  /// they could be read where they lie.
  bool prefers_copy = false;
  bool is_encoded = false;  ///< whether the right operand is that of a PackedProduct
  int code_bits = 0;        ///< as there
  bool in_pairs = false;    ///< likewise
  bool rounds = false;      ///< whether the left operand is rounded to integers

  friend bool operator==(const ContractionSchedule&, const ContractionSchedule&) = default;
  [[nodiscard]] std::string describe() const;
};

/// The kernel's outer axes are its batch axes, one of queries if `has_queries`, and one of
/// features.
struct AttentionSchedule {
  bool has_queries = true;
  /// A call with up to this many queries reads its keys and values where they lie.
  int64_t few_queries = 0;

  [[nodiscard]] std::string describe() const;
};

/// A convolution with few channels that the map skeleton runs, as it does a depthwise one.
struct WindowSchedule {
  [[nodiscard]] static std::string describe();
};

/// One of the two kernels that sort a long row. The key of the second only names what the first has
/// stored.
struct LongSortSchedule {
  bool deals = false;     ///< whether it is the first
  int64_t part_size = 1;  ///< the keys that a task of the first takes
  int64_t shares = 1;     ///< the most tasks of the second for each row

  [[nodiscard]] std::string describe() const;
};

/// The kernel's first outer axes are `image_axes` that pick an image, and then its row `y`, which
/// reads the rows y * stride + [low, high] of what the feeder computes.
struct StripsSchedule {
  int image_axes = 0;
  int64_t strips = 1;  ///< the most tasks that share an image
  int64_t stride = 1, low = 0, high = 0;

  [[nodiscard]] std::string describe() const;
};

}  // namespace frit::schedule::cpu
