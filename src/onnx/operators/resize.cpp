#include <algorithm>
#include <cmath>
#include <limits>
#include <tuple>

#include "ir/traverse.hpp"
#include "onnx/operators.hpp"
#include "onnx/operators/resize_positions.hpp"
#include "onnx/operators/sampling.hpp"

// Resize works one axis at a time, from tables of indices and weights. These are folded to
// constants where the sizes and the scale are fixed.
namespace frit::onnx {
namespace {

enum class Filter : std::uint8_t { nearest, linear, cubic };
enum class Rounding : std::uint8_t { prefer_floor, prefer_ceil, floor, ceil };

/// Up to this many taps are written out, and more are a reduction.
constexpr int64_t most_unrolled_taps = 12;

Expr as_f64(const Expr& number) { return ir::cast(number, f64); }
Expr rounded_down(const Expr& number) { return ir::apply(Op::floor, {number}); }

/// Each as an f64. One that is not a constant is a function of the symbol for its bits.
Exprs scales_of(const Call& call, int input) {
  Exprs scales;
  ConstantFolder& folder = call.importer.constant_folder();
  if (!call.has(input) || folder.is_constant(call[input])) {
    for (const double scale : call.known_reals(input, "scales"))
      scales.push_back(ir::number(f64, scale));
    return scales;
  }
  constexpr int64_t infinity = 0x7F800000;
  for (const Expr& bits : folder.sizes(astype(ir::bitcast(astype(call[input], f32), u32), i64))) {
    insist(ir::less(0, bits) & ir::less(bits, infinity), call,
           "each scale must be positive and finite");
    scales.push_back(as_f64(ir::bitcast(ir::cast(bits, u32), f32)));
  }
  return scales;
}

Expr scaled_size(const Scaling& scaling) {
  const Expr& size = scaling.from;
  // A short binary fraction gives an exact product. Any other is rounded to f32, so that 10 times
  // 0.7f gives 7.
  constexpr int64_t denominator = 1 << 10;
  const Expr numerator = scaling.scale * as_f64(denominator);
  const Expr is_short =
      ir::equal(numerator, rounded_down(numerator)) & ir::less(scaling.scale, as_f64(denominator));
  if (const std::optional<double> scale = scaling.known_scale()) {
    if (!(*scale > 0 &&
          *scale * static_cast<double>(size->typical) <= static_cast<double>(max_elements))) {
      refuse("the scale {} is out of range", *scale);
    }
    if (is_short.is_true()) return size * ir::cast(numerator, i64) / denominator;
  }
  const Expr product = as_f64(size) * scaling.scale;
  return Tracing::define(ir::select(is_short, product, as_f64(ir::cast(product, f32))),
                         Sign::natural);
}

void set_scale(Scaling& scaling, const Expr& scale) {
  scaling.scale = scale;
  scaling.to = scaled_size(scaling);
  // An f32 is its significand over a power of two. Kernels get both as small numbers, which keep
  // their indices narrow.
  constexpr int64_t leading_bit = 1 << 23;
  constexpr int64_t exponent_of_integers = 127 + 23;
  const Expr bits = ir::cast(ir::bitcast(ir::cast(scale, f32), u32), i64);
  const Expr significand = Tracing::define(bits % leading_bit + leading_bit, Sign::natural);
  const Expr shift = Tracing::define(exponent_of_integers - bits / leading_bit, Sign::any);
  const auto shifted = [](const Expr& number, const Expr& places) {
    return ir::apply(Op::shift_left,
                     {ir::cast(number, u64), ir::cast(ir::maximum(places, 0), u64)});
  };
  scaling.above = shifted(significand, -shift);
  scaling.below = shifted(1, shift);
}

void set_size(Scaling& scaling, const Expr& size) {
  scaling.to = size;
  scaling.above = ir::cast(size, u64);
  scaling.below = ir::cast(scaling.from, u64);
}

void keep_aspect_ratio(std::vector<Scaling>& scalings, bool larger) {
  Expr above, below;
  for (const Scaling& scaling : scalings) {
    const Expr from = ir::maximum(scaling.from, 1);
    if (!above) std::tie(above, below) = std::pair(scaling.to, from);
    const Expr best = as_f64(above) / as_f64(below), own = as_f64(scaling.to) / as_f64(from);
    const Expr wins = larger ? ir::less(best, own) : ir::less(own, best);
    above = ir::select(wins, scaling.to, above);
    below = ir::select(wins, from, below);
  }
  for (Scaling& scaling : scalings) {
    scaling.scale = as_f64(above) / as_f64(below);
    scaling.above = ir::cast(Tracing::define(above, Sign::natural), u64);
    scaling.below = ir::cast(Tracing::define(below, Sign::natural), u64);
    scaling.to =
        Tracing::define(scaling.scale * as_f64(scaling.from) + ir::number(f64, 0.5), Sign::natural);
  }
}

std::vector<Scaling> scalings_of(const Call& call, bool crops) {
  const bool is_old = call.opset < 11;
  const int rank = call[0]->rank();
  const Axes axes =
      call.has("axes") ? resolve_axes("input 0", call.integers("axes"), rank) : axis_range(0, rank);
  const Exprs scales = scales_of(call, is_old ? 1 : 2);
  const Exprs sizes = scales.empty() ? call.sizes(3) : Exprs();
  check_shape("the sizes", sizes);
  const Reals region = crops ? call.known_reals(1) : Reals();
  require(
      scales.size() + sizes.size() == axes.size() && (!crops || region.size() == 2 * axes.size()),
      call, "a scale or size for each axis, and a region if it crops");
  std::vector<Scaling> scalings;
  for (int index = 0; index < count(axes); ++index) {
    Scaling& scaling = scalings.emplace_back(Scaling{axes[index], call[0]->shape[axes[index]]});
    if (scales.empty()) {
      set_size(scaling, sizes[index]);
    } else {
      set_scale(scaling, scales[index]);
    }
    if (crops)
      std::tie(scaling.start, scaling.end) = std::pair(region[index], region[index + axes.size()]);
  }
  const int policy =
      call.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (scales.empty() && policy != 0) keep_aspect_ratio(scalings, policy == 2);
  return scalings;
}

/// ONNX's reference aligns with a fractional length, and PyTorch with the rounded one.
void check_corners(const Call& call, const Scaling& scaling) {
  if (!scaling.scale) return;
  // A scale that is a quotient of sizes has a rounding error of its own.
  constexpr double rounding = 0x1p-23;
  const Expr length = as_f64(scaling.from) * scaling.scale;
  const Expr error = ir::apply(Op::absolute, {length - as_f64(scaling.to)});
  const Expr excess = ir::apply(Op::ceil, {error - length * ir::number(f64, rounding)});
  insist(ir::less_equal(ir::cast(ir::cast(excess, i32), i64), 0), call,
         "runtimes disagree on align_corners for the fractional length that a scale gives; "
         "export the model with output sizes instead of scales");
}

Value clamped(const Value& pixels, const Scaling& scaling) {
  const Value indices = clip(pixels, 0, from_size(scaling.from - 1));
  return scaling.from->high <= std::numeric_limits<std::uint16_t>::max() ? astype(indices, u16)
                                                                         : indices;
}

Value resize_nearest(const Call& call, const Value& x, const Scaling& scaling, Mapping mapping,
                     const Positions& positions) {
  const auto& [whole, part, unit] = positions;
  const auto rounded_up_where = [&](const Value& condition) {
    return take(x, clamped(positions.whole + astype(condition, i64), scaling), scaling.axis);
  };
  auto rounding = Rounding(
      call.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}));
  const std::optional<double> scale = scaling.known_scale();
  // Older opsets round up where they shrink.
  if (call.opset < 11 && !scale)
    return rounded_up_where(ir::formula({}, ir::less(scaling.above, scaling.below)) &
                            less(0, part));
  if (call.opset < 11) rounding = scale < 1 ? Rounding::ceil : Rounding::floor;
  // Doubling, the usual case, is a view that the next kernel reads through.
  const int64_t factor = (scaling.to / ir::maximum(scaling.from, 1))
                             .known()
                             .value_or(static_cast<int64_t>(scale.value_or(0)));
  const bool repeats = mapping == Mapping::asymmetric
                           ? rounding == Rounding::floor
                           : mapping <= Mapping::pytorch_half_pixel && rounding < Rounding::floor;
  if (repeats && scaling.to == scaling.from * factor && (!scaling.scale || scale == factor)) {
    return repeat(x, scaling.axis, factor);
  }
  switch (rounding) {
    case Rounding::prefer_floor: return rounded_up_where(less(unit, part * 2));
    case Rounding::prefer_ceil: return rounded_up_where(less_equal(unit, part * 2));
    case Rounding::ceil: return rounded_up_where(less(0, part));
    default: return take(x, clamped(whole, scaling), scaling.axis);
  }
}

/// The window of a filter, which antialiasing widens as the image shrinks.
struct Support {
  Expr reach;       ///< the taps on each side
  Value narrowing;  ///< what distances are multiplied by, if anything
};

Support support_of(const Call& call, const Scaling& scaling, Filter filter, DType dtype) {
  const int64_t reach = filter == Filter::cubic ? 2 : 1;
  if (!call.flag("antialias")) return {reach, nullptr};
  const Expr scale = scaling.scale ? scaling.scale : as_f64(scaling.to) / as_f64(scaling.from);
  const Expr narrowing = ir::minimum(scale, as_f64(1));
  const Expr wider = ir::apply(Op::ceil, {as_f64(reach) / narrowing});
  if (narrowing->op == Op::constant)
    return {ir::cast(wider, i64), ir::formula({}, ir::cast(narrowing, dtype))};
  const Expr ratio = ir::cast(scaling.above, dtype) / ir::cast(scaling.below, dtype);
  return {Tracing::define(ir::select(ir::equal(scaling.to, 0), as_f64(1), wider), Sign::natural),
          ir::formula({}, ir::minimum(ratio, ir::number(dtype, 1)))};
}

Value resize_smooth(const Call& call, const Value& x, const Scaling& scaling, Filter filter,
                    const Positions& positions) {
  const DType dtype = float_type(positions.part->dtype);
  const auto [reach, narrowing] = support_of(call, scaling, filter, dtype);
  const Value offsets = iota({reach * 2}) - from_size(reach - 1);
  const Value taps = expand_dims(positions.whole, {1}) + offsets;
  const Value unit = broadcast_to(positions.unit, taps->shape);
  const Value gaps = abs(astype(offsets, unit->dtype) * unit - expand_dims(positions.part, {1}));
  const auto in_pixels = [&](const Value& gap) { return astype(gap, dtype) / astype(unit, dtype); };
  const Value distances = narrowing ? in_pixels(gaps) * narrowing : in_pixels(gaps);
  // Subtracting before dividing keeps all the digits of a small weight.
  Value weights = filter == Filter::cubic
                      ? cubic_weight(distances, call.real("cubic_coeff_a", -0.75))
                      : maximum(narrowing ? 1 - distances : in_pixels(unit - gaps), 0);
  const bool excludes = call.flag("exclude_outside");
  if (excludes)
    weights = where(less(taps, 0) | less_equal(from_size(scaling.from), taps), 0, weights);
  // Two linear weights from integers are as exact as they can be.
  if (filter == Filter::cubic || narrowing || excludes || dtype == f64)
    weights = weights / sum(weights, {1}, true);
  weights = astype(weights, x->dtype);
  const Value indices = clamped(taps, scaling);
  const auto tapped = [&](const Expr& tap) { return take(x, pick(indices, 1, tap), scaling.axis); };
  Value total;
  if (const int64_t width = 2 * reach.known().value_or(most_unrolled_taps);
      width > most_unrolled_taps) {
    const Value spread = expand_dims(weights, axis_range(2, x->rank() - scaling.axis + 1));
    total = sum(take(x, indices, scaling.axis) * spread, {scaling.axis + 1});
  } else {
    for (int64_t tap = 0; tap < width; ++tap) {
      const Value term = tapped(tap) * along(pick(weights, 1, tap), scaling.axis, x->rank());
      total = total ? total + term : term;
    }
  }
  // A weight of 0 would still carry a NaN or an infinity to the next channel.
  const Expr is_idle = scaling.is_idle();
  if (is_idle.is_false() || (!scaling.scale && !Tracing::is_measured(scaling.to))) return total;
  return where(ir::formula({}, is_idle), tapped(reach - 1), total);
}

Results resize(const Call& call) {
  const auto filter = Filter(call.choice("mode", {"nearest", "linear", "cubic"}));
  const Mapping mapping =
      call.opset < 11 ? Mapping::asymmetric
                      : Mapping(call.choice("coordinate_transformation_mode",
                                            {"half_pixel", "half_pixel_symmetric",
                                             "pytorch_half_pixel", "align_corners", "asymmetric",
                                             "tf_crop_and_resize", "tf_half_pixel_for_nn"}));
  const DType dtype = call[0]->dtype;
  Value x = filter == Filter::nearest ? call[0] : widen(call[0]);
  // A pass along an inner axis gathers single elements, so it should meet the smallest tensor.
  std::vector<Scaling> scalings = scalings_of(call, mapping == Mapping::crop);
  std::ranges::sort(scalings, {}, [](const Scaling& scaling) {
    // A scale of run time is most likely 1 for the batch and the channels.
    const bool grows = scaling.known_scale() ? scaling.known_scale() > 1
                       : scaling.scale       ? scaling.axis >= 2
                                             : scaling.to->typical > scaling.from->typical;
    return std::pair(grows, grows ? -scaling.axis : scaling.axis);
  });
  for (const Scaling& scaling : scalings) {
    if (scaling.is_idle().is_true()) continue;
    check_shape("its result", {scaling.to});
    if (scaling.to.known() == 0) {
      x = narrow(x, scaling.axis, 0, 0);
      continue;
    }
    require(Tracing::expect(ir::less(0, scaling.from) | ir::equal(scaling.to, 0)), call,
            "an input that is not empty");
    if (mapping == Mapping::align_corners) check_corners(call, scaling);
    const Positions positions =
        source_positions(call, scaling, mapping, dtype, filter == Filter::nearest);
    x = filter == Filter::nearest ? resize_nearest(call, x, scaling, mapping, positions)
                                  : resize_smooth(call, x, scaling, filter, positions);
    if (mapping != Mapping::crop) continue;
    const Value upper = positions.whole + astype(less(0, positions.part), i64);
    const Value outside = less(positions.whole, 0) | less_equal(from_size(scaling.from), upper);
    x = where(along(outside, scaling.axis, x->rank()),
              full({}, x->dtype, call.real("extrapolation_value", 0)), x);
  }
  return astype(is_float(dtype) ? x : round(x), dtype);
}

constexpr Operator resize_table[] = {{"Resize", resize}, {"Upsample", resize}};

}  // namespace

Operators resize_operators() { return resize_table; }

}  // namespace frit::onnx
