#pragma once

#include "ir/array.hpp"

namespace frit::ir {

/// The widest access that any kernel makes with an aligned instruction.
constexpr int full_alignment = 16;

/// How the memory of a program's input or output is laid out.
struct Layout {
  std::vector<int64_t> strides;    ///< in elements; none for row-major
  int alignment = full_alignment;  ///< bytes that the address is a multiple of
  int replaces = -1;               ///< of an output: an input with the same start and strides
  bool overlaps = false;           ///< of an output: it may share memory with inputs in any way
  bool image = false;              ///< an RGBA image of the shape [height, width, 4]

  friend bool operator==(const Layout&, const Layout&) = default;
  /// Whether code that was compiled for this layout is right for `actual`.
  [[nodiscard]] bool admits(const Layout& actual) const {
    return strides == actual.strides && image == actual.image &&
           actual.alignment % alignment == 0 &&
           (overlaps || (replaces == actual.replaces && !actual.overlaps));
  }
};

/// One per input and then per output of a graph, or none for the defaults.
using Layouts = std::vector<Layout>;

/// The bytes that a tensor spans, from its first element.
struct Extent {
  int64_t begin = 0, end = 0;
};
Extent extent_of(DType dtype, const std::vector<int64_t>& shape,
                 const std::vector<int64_t>& strides);

}  // namespace frit::ir
