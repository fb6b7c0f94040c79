#pragma once

#include "ops/pointwise.hpp"

namespace frit::ops {

/// ir::scatter rounds after each update, so a sum of ones stops at 256 in bf16. This one adds and
/// multiplies narrow floats in f32.
inline Value scatter(const Value& base, const Value& updates, Values indices, Op combine,
                     bool unique = false) {
  const bool accumulates = !unique && (combine == Op::add || combine == Op::multiply);
  const DType dtype = accumulates && is_narrow_float(base->dtype) ? f32 : base->dtype;
  return astype(
      ir::scatter(astype(base, dtype), astype(updates, dtype), std::move(indices), combine, unique),
      base->dtype);
}

/// The same for a user's updates, which it converts and broadcasts, and for bools too.
Value scatter_into(const Value& base, const Value& updates, Values indices, Op combine,
                   bool unique);

}  // namespace frit::ops
