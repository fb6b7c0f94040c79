#include "ops/quantize.hpp"

#include <algorithm>

#include "ir/traverse.hpp"
#include "ops/math.hpp"
#include "ops/reductions.hpp"
#include "ops/views.hpp"
#include "support/error.hpp"

namespace frit::ops {
namespace {

/// For each dimension, how many of the levels share an entry of `table`.
Exprs groups_of(std::string_view subject, std::string_view what, const Value& table,
                const Value& levels) {
  Exprs groups;
  bool fits = table->rank() == levels->rank();
  for (int d = 0; fits && d < table->rank(); ++d) {
    const Expr &entries = table->shape[d], &size = levels->shape[d];
    if (entries.known() == 1 || same_size(entries, size)) {
      groups.emplace_back(1);
      continue;
    }
    const int64_t parts = fixed_size(subject, entries), whole = fixed_size(subject, size);
    fits = parts > 0 && whole > 0 && whole % parts == 0;
    if (fits) groups.emplace_back(whole / parts);
  }
  if (!fits) {
    refuse(
        "{}: the {} {} do not fit weights of shape {}: they need the same rank and sizes that "
        "divide the weights', or else a single element",
        subject, what, describe(table), ir::to_string(levels->shape));
  }
  return groups;
}

Value spread_over(const Value& table, const Shape& shape, const Exprs& groups) {
  Exprs indices = ir::axes_of(shape);
  indices.resize(table->rank());
  for (int d = 0; d < table->rank(); ++d)
    indices[d] = table->shape[d].known() == 1 ? 0 : indices[d] / groups.at(d);
  return ir::view(table, shape, {.indices = indices});
}

Value as_table(const Value& given) {
  return given && ir::product(given->shape).known() == 1 ? ir::reshape(given, {}) : given;
}

/// The fp8 type of an encoding's elements, if they have one.
std::optional<DType> float_of(const Encoding& encoding) {
  for (const DType dtype : {f8_e4m3, f8_e5m2}) {
    if (encoding.name == name_of(dtype)) return dtype;
  }
  return std::nullopt;
}

/// Of each group, which is the last axis.
struct Extremes {
  explicit Extremes(const Value& groups)
      : low(reduction(Op::minimum, groups, {groups->rank() - 1}, true)),
        high(reduction(Op::maximum, groups, {groups->rank() - 1}, true)) {}

  /// The scale for levels from -(top + 1) to `top`, or for Fit::range from 0 to 2 * top + 1.
  [[nodiscard]] Value scale(Fit fit, double top) const {
    // In halves, since the whole range may overflow.
    if (fit == Fit::range) return (high * 0.5 - low * 0.5) / (top + 0.5);
    if (fit == Fit::magnitude) return maximum(abs(high), abs(low)) / top;
    return where(less(high, -low), low, high) / -(top + 1);
  }

  Value low, high;
};

Value inverse_of(const Value& scale) { return where(equal(scale, 0), 0, 1 / scale); }

Value half_bytes(const Value& number) {
  const Value bits = ir::bitcast(astype(number, f16), u16);
  return concatenate({astype(bits, u8), astype(binary(Op::shift_right, bits, 8), u8)}, -1);
}

/// A block starts with its scale, its least element if the range is fitted, and its high plane.
Value encode_blocks(const Encoding& encoding, const Value& blocks) {
  const int middle = 1 << (encoding.bits() - 1);
  const Extremes extremes(blocks);
  const Value scale = extremes.scale(encoding.fit, middle - 1);
  Values parts{half_bytes(scale)};
  Value codes;
  if (encoding.fit == Fit::magnitude) {
    codes = astype(round(blocks * inverse_of(scale)), i8);
  } else if (encoding.fit == Fit::peak) {
    codes = minimum(blocks * inverse_of(scale) + (middle + 0.5), 2 * middle - 1);
  } else {
    parts.push_back(half_bytes(extremes.low));
    codes = minimum((blocks - extremes.low) * inverse_of(scale) + 0.5, 2 * middle - 1);
  }
  codes = astype(codes, u8);
  if (encoding.high.bits > 0)
    parts.push_back(encode_plane(encoding.high, binary(Op::shift_right, codes, encoding.low.bits)));
  parts.push_back(encode_plane(encoding.low, codes));
  return concatenate(parts, -1);
}

/// A byte for each code. The levels are for the scales as `scale_type` rounds them.
Quantized encode_groups(const Encoding& encoding, const Value& groups, DType scale_type) {
  const std::optional<DType> narrow = float_of(encoding);
  const int middle = 1 << (encoding.bits() - 1);
  const double top = !narrow ? middle - 1 : narrow == f8_e4m3 ? 448 : 57344;
  Extremes extremes(groups);
  // A zero point must be one of the levels.
  extremes.low = minimum(extremes.low, 0);
  extremes.high = maximum(extremes.high, 0);
  const Value scales = astype(extremes.scale(encoding.fit, top), scale_type);
  const Value inverse = inverse_of(astype(scales, f32));
  const Value levels = groups * inverse;
  if (narrow) return {ir::bitcast(astype(clip(levels, -top, top), *narrow), u8), scales};
  if (encoding.fit != Fit::range)
    return {astype(astype(clip(round(levels), -middle, top), i8), u8), scales};
  const Value zero = clip(round(-extremes.low * inverse), 0, 2 * middle - 1);
  return {astype(clip(round(levels) + zero, 0, 2 * middle - 1), u8), scales, astype(zero, u8)};
}

}  // namespace

Value scale_levels(const Value& levels, const Value& scales, const Value& zero_points,
                   const Exprs& groups) {
  const DType dtype = scales && scales->dtype == f64 ? f64 : f32;
  Value result = astype(levels, dtype);
  if (zero_points) result = result - astype(spread_over(zero_points, levels->shape, groups), dtype);
  return scales ? result * astype(spread_over(scales, levels->shape, groups), dtype) : result;
}

Value dequantize(std::string_view subject, const Encoding& encoding, const Quantized& weights) {
  const Value& data = weights.data;
  if (size_of(data->dtype) != 1 || data->dtype == boolean || data->rank() == 0 ||
      (is_float(data->dtype) && float_of(encoding) != data->dtype)) {
    refuse("{}: the data of {} weights must be rows of bytes, but is {}", subject, encoding.name,
           describe(data));
  }
  if (encoding.has_scales() && fixed_size(subject, data->shape.back()) % encoding.bytes != 0) {
    refuse("{}: the rows of {} are not whole {} blocks, which have {} bytes for {} elements",
           subject, describe(data), encoding.name, encoding.bytes, encoding.block);
  }
  if (encoding.has_scales() && (weights.scales || weights.zero_points)) {
    refuse("{}: {} blocks hold their own scales, and take no others and no zero points", subject,
           encoding.name);
  }
  if (weights.scales && !is_float(weights.scales->dtype))
    refuse("{}: the scales must be floats, but are {}", subject, describe(weights.scales));
  const Value levels =
      decode(encoding, is_float(data->dtype) ? ir::bitcast(data, u8) : astype(data, u8));
  const auto groups = [&](std::string_view what, const Value& table) {
    return table && table->rank() > 0 ? groups_of(subject, what, table, levels) : Exprs();
  };
  const Value scales = as_table(weights.scales), zero_points = as_table(weights.zero_points);
  const Value centred =
      scale_levels(levels, nullptr, zero_points, groups("zero points", zero_points));
  return scale_levels(centred, scales, nullptr, groups("scales", scales));
}

Quantized quantize(const Encoding& encoding, const Value& weights, int64_t group) {
  if (encoding.fit == Fit::none)
    refuse("quantize: frit can read {} weights, but cannot write them", encoding.name);
  if (!is_float(weights->dtype) || is_fp8(weights->dtype) || weights->rank() == 0)
    refuse("quantize: the weights must be rows of floats, but are {}", describe(weights));
  const int64_t length = fixed_size("quantize", weights->shape.back());
  if (encoding.has_scales() && group != 0 && group != encoding.block) {
    refuse("quantize: the group size of {} is always {}, but {} was given", encoding.name,
           encoding.block, group);
  }
  if (length == 0) refuse("quantize: the rows of {} are empty", describe(weights));
  if (length % encoding.block != 0) {
    refuse("quantize: the rows of {} are not whole {} blocks, which have {} elements",
           describe(weights), encoding.name, encoding.block);
  }
  if (group < 0 || (group > 0 && length % group != 0))
    refuse("quantize: the group size {} does not divide the rows of {}", group, describe(weights));
  const int64_t size = encoding.has_scales() ? encoding.block : group > 0 ? group : length;
  const Shape rows = part_of(weights->shape, 0, weights->rank() - 1);
  const Value groups = ir::reshape(astype(weights, f32), joined(rows, {length / size, size}));
  const auto in_rows = [&](const Value& part) {
    return ir::reshape(part, joined(rows, {length / size * part->shape.back()}));
  };
  if (encoding.has_scales()) return {in_rows(encode_blocks(encoding, groups))};
  const auto [codes, scales, zero_points] = encode_groups(encoding, groups, weights->dtype);
  return {encode_plane(encoding.low, in_rows(codes)), in_rows(scales),
          zero_points ? in_rows(zero_points) : nullptr};
}

}  // namespace frit::ops
