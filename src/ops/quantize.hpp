#pragma once

#include "ops/encodings.hpp"

namespace frit::ops {

/// An encoded tensor. The scales and zero points may be null.
struct Quantized {
  Value data, scales, zero_points;
};

/// (levels - zero_points) * scales in f32, or in f64 for such scales. Along dimension d, each run
/// of `groups[d]` levels shares an entry of a table, or all do if the table's size there is 1. The
/// caller has checked the sizes. Either table may be null.
Value scale_levels(const Value& levels, const Value& scales, const Value& zero_points,
                   const Exprs& groups);

/// The real numbers. The sizes of the scales say how many elements share one.
Value dequantize(std::string_view subject, const Encoding& encoding, const Quantized& weights);

/// Rounds to the nearest level. Unless the encoding has scales of its own, each `group` elements
/// along the last axis get one, or each row does if `group` is 0.
Quantized quantize(const Encoding& encoding, const Value& weights, int64_t group);

}  // namespace frit::ops
