#include "onnx/operators/resize_positions.hpp"

#include <array>
#include <cmath>
#include <limits>

namespace frit::onnx {
namespace {

Value in_f64(const Expr& number) { return ir::formula({}, ir::cast(number, f64)); }

Value real_positions(const Scaling& scaling, Mapping mapping, bool snap) {
  const Value pixel = astype(iota({scaling.to}), f64);
  const Value from = in_f64(scaling.from);
  const Value to = in_f64(scaling.to);
  const auto unscaled = [&](const Value& x) {
    // Multiplying first keeps a position that is a whole number exact.
    if (!scaling.scale) return x * from / to;
    const Value quotient =
        x / (scaling.known_scale() ? in_f64(scaling.scale)
                                   : in_f64(scaling.above) / in_f64(scaling.below));
    return snap ? astype(astype(quotient, f32), f64) : quotient;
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

/// An i64 scalar that is no index, so that arithmetic on it keeps 64 bits where indices have 32.
Value wide_number(const Expr& number) {
  return ir::formula({}, ir::cast(ir::cast(number, u64), i64));
}

/// 2 * pixel + offset. The factor is read from memory, which makes the compiler store a table that
/// follows from it, and not divide again for each element of the image.
Value half_steps(const Expr& pixels, int64_t offset) {
  const std::array<int64_t, 2> terms{2, offset};
  const Value line = ir::constant(ir::Array::copy_of(i64, {2}, terms.data()));
  return iota({pixels}) * pick(line, 0, 0) + pick(line, 0, 1);
}

/// a * b / divisor, rounded down, where only a * divisor is sure to fit.
Value scaled(const Value& a, const Value& b, const Value& divisor) {
  return a * floor_divide(b, divisor) + floor_divide(a * remainder(b, divisor), divisor);
}

/// A natural number, rounded to as many significant bits as an f32 has.
Value rounded_as_f32(const Value& number) {
  Value dropped = binary(Op::shift_right, number, std::numeric_limits<float>::digits);
  for (int places = 1; places < 64; places *= 2)
    dropped = dropped | binary(Op::shift_right, dropped, places);
  return (number + binary(Op::shift_right, dropped + 1, 1)) & ~dropped;
}

/// Refuses a size whose product with `factor` would overflow the integer positions.
void check_room(const Call& call, const Expr& size, const Expr& factor) {
  constexpr double room = 0x1p60;
  insist(ir::less_equal(ir::cast(size, f64) * ir::cast(factor, f64), ir::number(f64, room)), call,
         "an axis is too long to resize");
}

/// Each position is amount / unit.
struct Fractions {
  Value amount, unit;
};

/// The unit of positions that are no ratio of small numbers. Each f32 from 2^-7 up is a whole
/// number of these.
constexpr int64_t fine_unit = 1 << 30;

Fractions cropped_fractions(const Call& call, const Scaling& scaling) {
  const double extent = 1 + std::abs(scaling.start) + std::abs(scaling.end);
  check_room(call, scaling.from, ir::number(f64, extent * fine_unit));
  check_room(call, scaling.to, scaling.to);
  const auto place = [&](double share) {
    return wide_number(scaling.from - 1) *
           from_size(ir::number(i64, std::round(share * fine_unit)));
  };
  const Value first = place(scaling.start);
  const Value steps =
      half_steps(scaling.to, 0) + from_size(ir::cast(ir::equal(scaling.to, 1), i64));
  const Value all_steps = wide_number(ir::maximum(scaling.to - 1, 1)) * 2;
  return {first + scaled(steps, place(scaling.end) - first, all_steps), from_size(fine_unit)};
}

Fractions exact_fractions(const Call& call, const Scaling& scaling, Mapping mapping, bool snap) {
  if (mapping == Mapping::crop) return cropped_fractions(call, scaling);
  if (mapping == Mapping::align_corners) {
    check_room(call, scaling.from, scaling.to);
    return {half_steps(scaling.to, 0) * wide_number(scaling.from - 1),
            wide_number(ir::maximum(scaling.to - 1, 1)) * 2};
  }
  const bool rounds = snap && scaling.scale;
  check_room(call, scaling.from, scaling.above);
  if (rounds) {
    check_room(call, scaling.from, fine_unit);
    check_room(call, scaling.above, fine_unit);
  }
  const Value above = wide_number(scaling.above);
  const Value half = rounds ? from_size(fine_unit / 2) : above;
  const auto unscaled = [&](const Value& halves) {
    const Value product = halves * wide_number(scaling.below);
    return rounds ? rounded_as_f32(scaled(half, product, above)) : product;
  };
  Value amount = unscaled(half_steps(scaling.to, mapping == Mapping::asymmetric ? 0 : 1));
  if (mapping == Mapping::half_pixel_symmetric)
    amount = amount + (wide_number(scaling.from) * half - unscaled(wide_number(scaling.to)));
  if (mapping <= Mapping::pytorch_half_pixel) amount = amount - half;
  if (mapping == Mapping::pytorch_half_pixel)
    amount = where(equal(from_size(scaling.to), 1), 0, amount);
  return {amount, half * 2};
}

}  // namespace

std::optional<double> Scaling::known_scale() const {
  return scale && scale->op == Op::constant ? std::optional(scale->scalar.real) : std::nullopt;
}

bool Scaling::is_fixed() const { return from.known() && to.known() && (!scale || known_scale()); }

Expr Scaling::is_idle() const {
  if (start != 0 || end != 1 || known_scale().value_or(1) != 1) return ir::truth(false);
  if (scale && !known_scale()) return ir::equal(above, below);
  return to == from ? ir::truth(true) : ir::equal(to, from);
}

Positions source_positions(const Call& call, const Scaling& scaling, Mapping mapping, DType image,
                           bool snap) {
  Positions positions;
  if (scaling.is_fixed() || image == f64) {
    const Value real = real_positions(scaling, mapping, snap);
    positions = {astype(floor(real), i64), real - floor(real), full({}, f64, 1)};
  } else {
    const auto [amount, unit] = exact_fractions(call, scaling, mapping, snap);
    positions = {floor_divide(amount, unit), remainder(amount, unit), unit};
  }
  // Only this mapping moves the pixels at a scale of 1.
  if (mapping == Mapping::half_pixel_for_nearest && !scaling.is_idle().is_false())
    positions.part = where(ir::formula({}, scaling.is_idle()), 0, positions.part);
  return positions;
}

}  // namespace frit::onnx
