#include <algorithm>
#include <cmath>
#include <limits>

#include "ir/traverse.hpp"
#include "onnx/operators.hpp"
#include "onnx/operators/sampling.hpp"

// Resize works one axis at a time. Its tables of indices and weights depend on sizes alone, so
// they are computed in f64 and folded to constants.
namespace frit::onnx {
namespace {

enum class Filter : std::uint8_t { nearest, linear, cubic };
enum class Mapping : std::uint8_t {
  half_pixel,
  half_pixel_symmetric,
  pytorch_half_pixel,
  align_corners,
  asymmetric,
  crop,
  half_pixel_for_nearest,
};
enum class Rounding : std::uint8_t { prefer_floor, prefer_ceil, floor, ceil };

/// Up to this many taps are written out, and more are a reduction.
constexpr int64_t most_unrolled_taps = 4;

struct Scaling {
  int axis = 0;
  Expr from, to;
  std::optional<double> scale;  ///< or else to / from
  double start = 0, end = 1;    ///< of the cropped region
};

Value real(const Expr& size) { return ir::formula({}, ir::cast(size, f64)); }

Expr scaled_size(const Expr& size, double scale) {
  if (!(scale > 0 &&
        scale * static_cast<double>(size->typical) <= static_cast<double>(max_elements))) {
    refuse("the scale {} is out of range", scale);
  }
  constexpr int64_t denominator = 1 << 10;
  if (const double numerator = scale * denominator;
      numerator == std::floor(numerator) && scale < denominator) {
    return size * static_cast<int64_t>(numerator) / denominator;
  }
  // The product is rounded to f32, so that 10 times 0.7f gives 7.
  return Tracing::define(ir::cast(ir::cast(size, f64) * ir::number(f64, scale), f32),
                         Sign::natural);
}

void keep_aspect_ratio(std::vector<Scaling>& scalings, bool larger) {
  Reals ratios;
  for (const Scaling& scaling : scalings) {
    ratios.push_back(static_cast<double>(fixed_size("resize", scaling.to)) /
                     static_cast<double>(std::max<int64_t>(fixed_size("resize", scaling.from), 1)));
  }
  for (Scaling& scaling : scalings) {
    scaling.scale = larger ? std::ranges::max(ratios) : std::ranges::min(ratios);
    scaling.to =
        std::llround(*scaling.scale * static_cast<double>(fixed_size("resize", scaling.from)));
  }
}

std::vector<Scaling> scalings_of(const Call& call, bool crops) {
  const bool is_old = call.opset < 11;
  const int rank = call[0]->rank();
  const Axes axes =
      call.has("axes") ? resolve_axes("input 0", call.integers("axes"), rank) : axis_range(0, rank);
  const Reals scales = call.known_reals(is_old ? 1 : 2, "scales");
  const Exprs sizes = scales.empty() ? call.sizes(3) : Exprs();
  check_shape("the sizes", sizes);
  const Reals region = crops ? call.known_reals(1) : Reals();
  require(
      scales.size() + sizes.size() == axes.size() && (!crops || region.size() == 2 * axes.size()),
      call, "a scale or size for each axis, and a region if it crops");
  std::vector<Scaling> scalings;
  for (int index = 0; index < count(axes); ++index) {
    Scaling& scaling = scalings.emplace_back(Scaling{axes[index], call[0]->shape[axes[index]]});
    if (!scales.empty()) scaling.scale = scales[index];
    scaling.to = scales.empty() ? sizes[index] : scaled_size(scaling.from, scales[index]);
    if (crops)
      std::tie(scaling.start, scaling.end) = std::pair(region[index], region[index + axes.size()]);
  }
  const int policy =
      call.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (scales.empty() && policy != 0) keep_aspect_ratio(scalings, policy == 2);
  return scalings;
}

/// ONNX's reference aligns with a fractional length, and PyTorch with the rounded one.
void check_corners(const Scaling& scaling) {
  if (!scaling.scale) return;
  const Expr exact = ir::cast(scaling.from, f64) * ir::number(f64, *scaling.scale);
  if (Tracing::expect(ir::equal(ir::cast(exact, f32), ir::cast(scaling.to, f32)))) return;
  const double length = *scaling.scale * static_cast<double>(fixed_size("resize", scaling.from));
  refuse(
      "runtimes disagree on align_corners for the fractional length {:g}; export the model "
      "with output sizes instead of scales",
      length);
}

/// Where each result pixel lies in the source.
Value source_positions(const Scaling& scaling, Mapping mapping, Filter filter) {
  const Value pixel = astype(iota({scaling.to}), f64);
  const Value from = real(scaling.from);
  const Value to = real(scaling.to);
  const auto unscaled = [&](const Value& x) {
    // Multiplying first keeps a position that is a whole number exact.
    if (!scaling.scale) return x * from / to;
    // Rounding to the scale's own type makes 1 / 0.2f pixel 5, and not just short of it.
    const Value quotient = x / *scaling.scale;
    return filter == Filter::nearest ? astype(astype(quotient, f32), f64) : quotient;
  };
  const Value single = equal(to, 1);
  switch (mapping) {
    case Mapping::half_pixel: return unscaled(pixel + 0.5) - 0.5;
    case Mapping::half_pixel_symmetric:
      return (from - unscaled(to)) / 2 + unscaled(pixel + 0.5) - 0.5;
    case Mapping::pytorch_half_pixel: return where(single, 0, unscaled(pixel + 0.5) - 0.5);
    case Mapping::align_corners: return where(single, 0, pixel * (from - 1) / (to - 1));
    case Mapping::asymmetric: return unscaled(pixel);
    case Mapping::half_pixel_for_nearest: return unscaled(pixel + 0.5);
    default: {
      const Value reach = (from - 1) * (scaling.end - scaling.start);
      return (from - 1) * scaling.start + where(single, reach / 2, pixel * reach / (to - 1));
    }
  }
}

Value clamped(const Value& positions, const Scaling& scaling) {
  const Value indices = clip(astype(positions, i64), 0, from_size(scaling.from - 1));
  return scaling.from->high <= std::numeric_limits<std::uint16_t>::max() ? astype(indices, u16)
                                                                         : indices;
}

Value resize_nearest(const Call& call, const Value& x, const Scaling& scaling, Mapping mapping,
                     const Value& positions) {
  auto rounding = Rounding(
      call.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}));
  if (call.opset < 11) rounding = scaling.scale < 1 ? Rounding::ceil : Rounding::floor;
  // Doubling, the usual case, is a view that the next kernel reads through.
  const int64_t factor = (scaling.to / ir::maximum(scaling.from, 1))
                             .known()
                             .value_or(static_cast<int64_t>(scaling.scale.value_or(0)));
  const bool repeats = mapping == Mapping::asymmetric
                           ? rounding == Rounding::floor
                           : mapping <= Mapping::pytorch_half_pixel && rounding < Rounding::floor;
  if (repeats && scaling.to == scaling.from * factor && scaling.scale.value_or(factor) == factor) {
    return repeat(x, scaling.axis, factor);
  }
  const Value chosen = rounding == Rounding::prefer_floor  ? ceil(positions - 0.5)
                       : rounding == Rounding::prefer_ceil ? floor(positions + 0.5)
                       : rounding == Rounding::floor       ? floor(positions)
                                                           : ceil(positions);
  return take(x, clamped(chosen, scaling), scaling.axis);
}

Value resize_smooth(const Call& call, const Value& x, const Scaling& scaling, Filter filter,
                    const Value& positions) {
  double narrowing = 1;
  if (call.flag("antialias")) {
    narrowing =
        std::min(1.0, scaling.scale ? *scaling.scale
                                    : static_cast<double>(fixed_size("resize", scaling.to)) /
                                          static_cast<double>(fixed_size("resize", scaling.from)));
  }
  const auto reach = static_cast<int64_t>(std::ceil((filter == Filter::cubic ? 2 : 1) / narrowing));
  const Value centres = expand_dims(positions, {1});
  const Value taps = floor(centres) + (astype(iota({2 * reach}), f64) - (reach - 1));
  const Value distances = abs(taps - centres) * narrowing;
  Value weights = filter == Filter::cubic
                      ? cubic_weight(distances, call.real("cubic_coeff_a", -0.75))
                      : maximum(1 - distances, 0);
  if (call.flag("exclude_outside")) {
    weights = where(less(taps, 0) | less_equal(real(scaling.from), taps), 0, weights);
  }
  weights = astype(weights / sum(weights, {1}, true), x->dtype);
  const Value indices = clamped(taps, scaling);
  if (2 * reach > most_unrolled_taps) {
    const Value spread = expand_dims(weights, axis_range(2, x->rank() - scaling.axis + 1));
    return sum(take(x, indices, scaling.axis) * spread, {scaling.axis + 1});
  }
  Value total;
  for (int64_t tap = 0; tap < 2 * reach; ++tap) {
    const Value term = take(x, pick(indices, 1, tap), scaling.axis) *
                       along(pick(weights, 1, tap), scaling.axis, x->rank());
    total = total ? total + term : term;
  }
  return total;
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
    const bool grows =
        scaling.scale ? *scaling.scale > 1 : scaling.to->typical > scaling.from->typical;
    return std::pair(grows, grows ? -scaling.axis : scaling.axis);
  });
  for (const Scaling& scaling : scalings) {
    const bool whole = scaling.start == 0 && scaling.end == 1;
    if (scaling.to == scaling.from && scaling.scale.value_or(1) == 1 && whole) continue;
    check_shape("its result", {scaling.to});
    if (scaling.to.known() == 0) {
      x = narrow(x, scaling.axis, 0, 0);
      continue;
    }
    require(Tracing::expect(ir::less(0, scaling.from) | ir::equal(scaling.to, 0)), call,
            "an input that is not empty");
    if (mapping == Mapping::align_corners) check_corners(scaling);
    const Value positions = source_positions(scaling, mapping, filter);
    x = filter == Filter::nearest ? resize_nearest(call, x, scaling, mapping, positions)
                                  : resize_smooth(call, x, scaling, filter, positions);
    if (mapping != Mapping::crop) continue;
    const Value outside = less(positions, 0) | less(real(scaling.from - 1), positions);
    x = where(along(outside, scaling.axis, x->rank()),
              full({}, x->dtype, call.real("extrapolation_value", 0)), x);
  }
  return astype(is_float(dtype) ? x : round(x), dtype);
}

constexpr Operator resize_table[] = {{"Resize", resize}, {"Upsample", resize}};

}  // namespace

Operators resize_operators() { return resize_table; }

}  // namespace frit::onnx
