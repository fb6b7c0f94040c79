#pragma once

#include <frit/indexing.hpp>

#include "ops/shape.hpp"

namespace frit::api {

/// What a key takes along one axis of its tensor.
struct Pick {
  enum class Kind : std::uint8_t { range, position, array };

  Kind kind = Kind::range;
  ir::Expr start = 0;  ///< counted from the front
  ir::Expr length = 1;
  int64_t step = 1;
  Slice slice;              ///< a range, as it was given
  int place = 0;            ///< the axis of the result that a range becomes
  Tensor indices;           ///< of an array, which may count from the end
  bool is_checked = false;  ///< whether they need no further check
  bool is_whole = false;
};

/// A key, checked against a tensor by NumPy's rules.
struct Selection {
  std::vector<Pick> picks;  ///< one for each axis of the tensor
  ir::Shape shape;          ///< of the result
  /// The shape that the arrays broadcast to, and the axis of the result at which it starts.
  ir::Shape group;
  int group_place = 0;
  int arrays = 0;            ///< a mask counts once for each of its axes, and at least once
  bool group_leads = false;  ///< it comes first, since its members are not neighbours in the key
  bool may_repeat = false;   ///< whether it may name an element twice
};

Selection select(const Tensor& x, const Key& key, IndexMode mode);

/// The mask of a key that is nothing else, laid along the first axes of `x`.
std::optional<Tensor> sole_mask(const Tensor& x, const Key& key);

}  // namespace frit::api
