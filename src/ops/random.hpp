#pragma once

#include "ops/shape.hpp"

/// Counter-based random numbers: Threefry-2x32 with 20 rounds, keyed by a u64 scalar, on each
/// element's row-major position. The bits for a seed never change.
namespace frit::ops {

Value random_bits(const Shape& shape, const Value& seed);  ///< u32
/// In [0, 1), on a grid as fine as the type's significand.
Value random_uniform(const Shape& shape, DType dtype, const Value& seed);
Value random_normal(const Shape& shape, DType dtype, const Value& seed);

}  // namespace frit::ops
