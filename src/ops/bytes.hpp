#pragma once

#include "ops/shape.hpp"

/// Tensors of 8-bit integers that count from a zero point.
namespace frit::ops {

/// source - zero, as i32. The zero point may be null, and is broadcast.
Value centred(const Value& source, const Value& zero);
/// Bytes of the other sign that keep their order: an i8 plus 128, or a u8 less 128.
Value flipped(const Value& bytes);
/// What `flipped` made these bytes of, or null.
Value before_flip(const Value& bytes);

/// What `centred` makes of bytes, seen through views that pad with zeros.
struct Centred {
  Value source;
  Value zero;    ///< of the source's type and shape
  Values views;  ///< from the source's on

  /// A value of the source's shape, through the views.
  [[nodiscard]] Value seen(Value value, const Expr& fill = {}) const;
  [[nodiscard]] bool is_padded() const;
};
std::optional<Centred> as_centred(Value value);

}  // namespace frit::ops
