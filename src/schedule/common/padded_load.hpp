#pragma once

#include <optional>

#include "ir/kernel.hpp"

namespace frit::schedule {

/// A load from a convolution's input, and what stands for it in the padding.
struct PaddedLoad {
  /// If `left` has no such form, `load` is all of it.
  explicit PaddedLoad(const ir::Expr& left);

  [[nodiscard]] ir::Expr at(const ir::Exprs& indices, const ir::Expr& inside) const;
  /// For each dimension of a buffer of this shape, the first index and the size of a copy that
  /// includes the padding. Nothing if the load has other guards than those for its bounds.
  [[nodiscard]] std::optional<std::vector<std::pair<ir::Expr, ir::Expr>>> spans(
      const ir::Shape& shape) const;

  ir::Expr load, fill;
};

}  // namespace frit::schedule
