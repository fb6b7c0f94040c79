#include "ops/bytes.hpp"

#include <algorithm>

#include "ir/arithmetic.hpp"
#include "ops/pointwise.hpp"
#include "ops/repeats.hpp"
#include "ops/views.hpp"

namespace frit::ops {
namespace {

constexpr int sign_bit = 128;

bool applies(const Value& value, Op op) {
  return value->primitive == ir::Primitive::pointwise && value->op == op;
}

/// The bytes that a value is, or is an exact conversion of. Null if there are none.
Value widened_bytes(Value value) {
  while (!is_byte(value->dtype)) {
    if (!applies(value, Op::cast) || !is_signed(value->dtype)) return nullptr;
    value = Value(value->inputs[0]);
  }
  return value;
}

/// A zero point as bytes of this type, or null.
Value zero_as_bytes(const Value& zero, DType dtype) {
  if (const std::optional<Expr> number = uniform_element(zero)) {
    const bool fits = (*number)->low >= ir::lowest(dtype) && (*number)->low <= ir::highest(dtype);
    return fits ? ir::formula(zero->shape, ir::cast(*number, dtype)) : nullptr;
  }
  if (zero->primitive == ir::Primitive::view && zero->view.valid.is_true()) {
    const Value source = zero_as_bytes(zero->inputs[0], dtype);
    return source ? viewed_like(source, *zero) : nullptr;
  }
  const Value bytes = widened_bytes(zero);
  return bytes && bytes->dtype == dtype ? bytes : nullptr;
}

}  // namespace

Value centred(const Value& source, const Value& zero) {
  if (!zero) return astype(source, i32);
  const Value before = zero->dtype == source->dtype ? before_flip(source) : nullptr;
  if (before) return centred(before, flipped(zero));
  return astype(source, i32) - broadcast_to(astype(zero, i32), source->shape);
}

Value flipped(const Value& bytes) {
  if (Value before = before_flip(bytes)) return before;
  const DType other = bytes->dtype == u8 ? i8 : u8;
  if (const std::optional<Expr> number = uniform_element(bytes))
    return ir::formula(bytes->shape, ir::constant(other, {(*number)->low ^ sign_bit}));
  return astype(bytes ^ (other == i8 ? sign_bit : -sign_bit), other);
}

Value before_flip(const Value& bytes) {
  if (!is_byte(bytes->dtype) || !applies(bytes, Op::cast)) return nullptr;
  const Value& changed = bytes->inputs[0];
  if (!is_byte(changed->dtype) || !applies(changed, Op::bit_xor)) return nullptr;
  return uniform_element(changed->inputs[1]) == ir::constant(changed->dtype, {sign_bit})
             ? changed->inputs[0]
             : nullptr;
}

Value Centred::seen(Value value, const Expr& fill) const {
  for (const Value& view : views) value = viewed_like(value, *view, fill);
  return value;
}

bool Centred::is_padded() const {
  return std::ranges::any_of(views, [](const Value& view) { return !view->view.valid.is_true(); });
}

std::optional<Centred> as_centred(Value value) {
  Centred found;
  for (; value->primitive == ir::Primitive::view; value = Value(value->inputs[0])) {
    if (!value->view.valid.is_true() && value->view.fill.known() != 0) return std::nullopt;
    found.views.push_back(value);
  }
  std::ranges::reverse(found.views);
  const bool has_zero = value->dtype == i32 && applies(value, Op::subtract);
  found.source = widened_bytes(has_zero ? value->inputs[0] : value);
  if (!found.source) return std::nullopt;
  found.zero = has_zero ? zero_as_bytes(value->inputs[1], found.source->dtype)
                        : full(value->shape, found.source->dtype, 0);
  return found.zero ? std::optional(found) : std::nullopt;
}

}  // namespace frit::ops
