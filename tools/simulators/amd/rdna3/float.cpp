// Vector instructions on floats. The approximate ones are as inexact as the manual allows.
#include <algorithm>
#include <limits>

#include "amd/rdna3/lanewise.hpp"

namespace simulator::amd {
namespace {

template <class Real>
constexpr Real infinity = std::numeric_limits<Real>::infinity();
template <class Real>
constexpr Real not_a_number = std::numeric_limits<Real>::quiet_NaN();

template <class Real>
Real least(Real a, Real b) {
  return std::isnan(a) || b < a || (a == b && std::signbit(b)) ? b : a;
}
template <class Real>
Real greatest(Real a, Real b) {
  return -least(-a, -b);
}

template <class Integer, class Real>
Integer truncate(Real a) {
  using Limits = std::numeric_limits<Integer>;
  return std::isnan(a) ? 0
                       : static_cast<Integer>(std::clamp<double>(a, Limits::min(), Limits::max()));
}

template <class Real>
bool is_subnormal(Real a) {
  return a != 0 && std::abs(a) < std::numeric_limits<Real>::min();
}

float flushed(float a) { return is_subnormal(a) ? std::copysign(0.0F, a) : a; }

/// The transcendental unit has no subnormal numbers, and rounds towards zero here, within its 1
/// ulp.
float approximate(double exact) {
  const auto nearest = static_cast<float>(exact);
  const bool is_above = std::isfinite(nearest) && std::abs(nearest) > std::abs(exact);
  return flushed(is_above ? std::nextafter(nearest, 0.0F) : nearest);
}

/// Estimates in f64 have about the precision of f32.
double estimate(double exact) {
  return std::isnormal(exact) ? std::bit_cast<double>(std::bit_cast<u64>(exact) >> 29 << 29)
                              : exact;
}

template <class Real>
int biased_exponent(Real a) {
  constexpr int mantissa_bits = std::numeric_limits<Real>::digits - 1;
  return static_cast<int>(to_bits(std::abs(a)) >> mantissa_bits);
}

template <class Real>
int frexp_exponent(Real a) {
  int exponent = 0;
  std::frexp(a, &exponent);
  return std::isfinite(a) ? exponent : 0;
}

template <class Real>
Real frexp_mantissa(Real a) {
  int exponent = 0;
  return std::frexp(a, &exponent);
}

template <class Real>
Real fraction(Real a) {
  return std::min(a - std::floor(a), 1 - std::numeric_limits<Real>::epsilon() / 2);
}

/// The three steps that keep a division by Newton's method clear of overflow and subnormal numbers.
template <class Real>
struct Division {
  static constexpr bool is_single = sizeof(Real) == 4;
  static constexpr Real factor = is_single ? 0x1p64 : 0x1p128;
  using Wider = std::conditional_t<is_single, double, long double>;

  static Carried<Real> scale(Real value, Real divisor, Real dividend) {
    constexpr Wider smallest = std::numeric_limits<Real>::min();
    if (divisor == 0 || dividend == 0) return {not_a_number<Real>, false};
    if (biased_exponent(dividend) - biased_exponent(divisor) >= (is_single ? 96 : 768))
      return {value == divisor ? value * factor : value, true};
    if (is_subnormal(divisor)) return {value * factor, false};
    const bool has_tiny_inverse = std::abs(divisor) * smallest > 1;
    const bool has_tiny_quotient = std::abs(dividend) < smallest * std::abs(divisor);
    if (has_tiny_inverse && has_tiny_quotient)
      return {value == divisor ? value / factor : value, true};
    if (has_tiny_inverse) return {value / factor, false};
    if (has_tiny_quotient) return {value == dividend ? value * factor : value, true};
    return {biased_exponent(dividend) <= (is_single ? 23 : 53) ? value * factor : value, false};
  }

  static Real multiply_add(Real a, Real b, Real c, bool was_scaled) {
    if (!was_scaled) return std::fma(a, b, c);
    const Wider sum = Wider{a} * b + c;
    return static_cast<Real>(std::abs(c) >= 1 ? sum * factor : sum / factor);
  }

  static Real fix_up(Real quotient, Real divisor, Real dividend) {
    const Real sign = std::signbit(divisor) != std::signbit(dividend) ? -1 : 1;
    if (std::isnan(divisor) || std::isnan(dividend) || (divisor == 0 && dividend == 0) ||
        (std::isinf(divisor) && std::isinf(dividend))) {
      return not_a_number<Real>;
    }
    if (divisor == 0 || std::isinf(dividend)) return sign * infinity<Real>;
    if (std::isinf(divisor) || dividend == 0 ||
        biased_exponent(dividend) - biased_exponent(divisor) < (is_single ? -150 : -1075)) {
      return sign * Real{0};
    }
    return sign * (std::isfinite(quotient) ? std::abs(quotient) : infinity<Real>);
  }
};

struct Codes {
  int add, multiply, least, greatest, fma, ldexp, trunc, ceil, round, floor;
};

/// `T` is the operand, and `Real` what it is computed in.
template <class T, class Real = T>
void add_basics(const VectorTable& v, const std::string& type, const Codes& codes) {
  using Exponent = std::conditional_t<std::is_same_v<T, Half>, i16, i32>;
  v(codes.add, "add" + type, [](T a, T b) -> T { return a + b; });
  v(codes.multiply, "mul" + type, [](T a, T b) -> T { return a * b; });
  v(codes.least, "min" + type, [](T a, T b) -> T { return least<Real>(a, b); });
  v(codes.greatest, "max" + type, [](T a, T b) -> T { return greatest<Real>(a, b); });
  v(codes.fma, "fma" + type,
    [](T a, T b, T c) -> T { return std::fma(Real{a}, Real{b}, Real{c}); });
  v(codes.ldexp, "ldexp" + type, [](T a, Exponent b) -> T { return std::ldexp(Real{a}, b); });
  v(vop1(codes.trunc), "trunc" + type, [](T a) -> T { return std::trunc(Real{a}); });
  v(vop1(codes.ceil), "ceil" + type, [](T a) -> T { return std::ceil(Real{a}); });
  v(vop1(codes.round), "rndne" + type, [](T a) -> T { return std::nearbyint(Real{a}); });
  v(vop1(codes.floor), "floor" + type, [](T a) -> T { return std::floor(Real{a}); });
}

/// The opcodes are those of sub, fmac, fmamk, min3, max3, med3 and maxmin.
template <class T, class Real = T>
void add_short_forms(const VectorTable& v, const std::string& type,
                     const std::array<int, 7>& codes) {
  const auto fma = [](T a, T b, T c) -> T { return std::fma(Real{a}, Real{b}, Real{c}); };
  v(vop2(codes[0]), "sub" + type, [](T a, T b) -> T { return a - b; });
  v(vop2(codes[0] + 1), "subrev" + type, [](T a, T b) -> T { return b - a; });
  v(vop2(codes[1]), "fmac" + type, fma, Opcode::accumulates);
  v(vop2(codes[2]), "fmamk" + type, fma, Opcode::multiplies_literal);
  v(vop2(codes[2] + 1), "fmaak" + type, fma, Opcode::adds_literal);
  v(codes[3], "min3" + type, [](T a, T b, T c) -> T { return least<Real>(least<Real>(a, b), c); });
  v(codes[4], "max3" + type,
    [](T a, T b, T c) -> T { return greatest<Real>(greatest<Real>(a, b), c); });
  v(codes[5], "med3" + type, [](T a, T b, T c) -> T {
    const Real lower = least<Real>(a, b);
    if (std::isnan(Real{a}) || std::isnan(Real{b}) || std::isnan(Real{c}))
      return least<Real>(lower, c);
    return greatest(lower, least<Real>(greatest<Real>(a, b), c));
  });
  v(codes[6], "maxmin" + type,
    [](T a, T b, T c) -> T { return least<Real>(greatest<Real>(a, b), c); });
  v(codes[6] + 1, "minmax" + type,
    [](T a, T b, T c) -> T { return greatest<Real>(least<Real>(a, b), c); });
}

/// The opcodes are those of div_scale, div_fmas, div_fixup, frexp_exp and fract.
template <class T>
void add_wide_forms(const VectorTable& v, const std::string& type,
                    const std::array<int, 5>& codes) {
  v(codes[0], "div_scale" + type, [](T a, T b, T c) { return Division<T>::scale(a, b, c); });
  v(
      codes[1], "div_fmas" + type,
      [](T a, T b, T c, bool d) { return Division<T>::multiply_add(a, b, c, d); },
      Opcode::reads_vcc);
  v(codes[2], "div_fixup" + type, [](T a, T b, T c) { return Division<T>::fix_up(a, b, c); });
  v(vop1(codes[3]), "frexp_exp_i32" + type, [](T a) { return frexp_exponent(a); });
  v(vop1(codes[3] + 1), "frexp_mant" + type, [](T a) { return frexp_mantissa(a); });
  v(vop1(codes[4]), "fract" + type, [](T a) { return fraction(a); });
}

void add_conversions(const VectorTable& v) {
  v(vop1(3), "cvt_i32_f64", [](double a) { return truncate<i32>(a); });
  v(vop1(4), "cvt_f64_i32", [](i32 a) -> double { return a; });
  v(vop1(5), "cvt_f32_i32", [](i32 a) { return static_cast<float>(a); });
  v(vop1(6), "cvt_f32_u32", [](u32 a) { return static_cast<float>(a); });
  v(vop1(7), "cvt_u32_f32", [](float a) { return truncate<u32>(a); });
  v(vop1(8), "cvt_i32_f32", [](float a) { return truncate<i32>(a); });
  v(vop1(10), "cvt_f16_f32", [](float a) -> Half { return a; });
  v(vop1(11), "cvt_f32_f16", [](Half a) { return static_cast<float>(a); });
  v(vop1(15), "cvt_f32_f64", [](double a) { return static_cast<float>(a); });
  v(vop1(16), "cvt_f64_f32", [](float a) -> double { return a; });
  v(vop1(17), "cvt_f32_ubyte0", [](u32 a) { return static_cast<float>(field(a, 7, 0)); });
  v(vop1(18), "cvt_f32_ubyte1", [](u32 a) { return static_cast<float>(field(a, 15, 8)); });
  v(vop1(19), "cvt_f32_ubyte2", [](u32 a) { return static_cast<float>(field(a, 23, 16)); });
  v(vop1(20), "cvt_f32_ubyte3", [](u32 a) { return static_cast<float>(a >> 24); });
  v(vop1(21), "cvt_u32_f64", [](double a) { return truncate<u32>(a); });
  v(vop1(22), "cvt_f64_u32", [](u32 a) -> double { return a; });
  v(vop1(80), "cvt_f16_u16", [](u16 a) -> Half { return a; });
  v(vop1(81), "cvt_f16_i16", [](i16 a) -> Half { return a; });
  v(vop1(82), "cvt_u16_f16", [](Half a) { return truncate<u16, double>(a); });
  v(vop1(83), "cvt_i16_f16", [](Half a) { return truncate<i16, double>(a); });
  v(785, "pack_b32_f16", [](Half a, Half b) { return to_bits(a) | to_bits(b) << 16; });
}

void add_approximations(const VectorTable& v) {
  const auto inverse = [](float a) { return approximate(1.0 / flushed(a)); };
  v(vop1(37), "exp_f32", [](float a) { return approximate(std::exp2(double{flushed(a)})); });
  v(vop1(39), "log_f32", [](float a) { return approximate(std::log2(double{flushed(a)})); });
  v(vop1(42), "rcp_f32", inverse);
  v(vop1(43), "rcp_iflag_f32", inverse);
  v(vop1(46), "rsq_f32", [](float a) { return approximate(1 / std::sqrt(double{flushed(a)})); });
  v(vop1(51), "sqrt_f32", [](float a) { return approximate(std::sqrt(double{flushed(a)})); });
  v(vop1(47), "rcp_f64", [](double a) { return estimate(1 / a); });
  v(vop1(49), "rsq_f64", [](double a) { return estimate(1 / std::sqrt(a)); });
  v(vop1(52), "sqrt_f64", [](double a) { return estimate(std::sqrt(a)); });
  v(vop1(84), "rcp_f16", [](Half a) -> Half { return 1 / a; });
  v(vop1(85), "sqrt_f16", [](Half a) -> Half { return std::sqrt(a.value); });
  v(vop1(86), "rsq_f16", [](Half a) -> Half { return 1 / std::sqrt(a.value); });
  v(596, "div_fixup_f16",
    [](Half a, Half b, Half c) -> Half { return Division<double>::fix_up(a, b, c); });
}

}  // namespace

void add_float_opcodes(Opcodes& opcodes) {
  const VectorTable v(opcodes);
  add_basics<Half, double>(v, "_f16",
                           {vop2(50), vop2(53), vop2(58), vop2(57), 584, vop2(59), 93, 92, 94, 91});
  add_basics<float>(v, "_f32", {vop2(3), vop2(8), vop2(15), vop2(16), 531, 796, 33, 34, 35, 36});
  add_basics<double>(v, "_f64", {807, 808, 809, 810, 532, 811, 23, 24, 25, 26});
  add_short_forms<Half, double>(v, "_f16", {51, 54, 55, 585, 588, 591, 608});
  add_short_forms<float>(v, "_f32", {4, 43, 44, 537, 540, 543, 606});
  add_wide_forms<float>(v, "_f32", {764, 567, 551, 63, 32});
  add_wide_forms<double>(v, "_f64", {765, 568, 552, 60, 62});
  add_conversions(v);
  add_approximations(v);
}

}  // namespace simulator::amd
