#include <algorithm>
#include <map>

#include "adreno/ir3/numbers.hpp"

namespace simulator::adreno::ir3 {
namespace {

template <auto function>
void each(const Instruction& /*in*/, Lanes& result, const Lanes& a, const Lanes& b,
          const Lanes& c) {
  u32* __restrict out = result.data();
  for (u32 lane = 0; lane < lanes; ++lane) out[lane] = function(a[lane], b[lane], c[lane]);
}

// Operations in terms of the operands a, b and c.
#define ON_BITS(expression)                                                         \
  each<[]([[maybe_unused]] u32 a, [[maybe_unused]] u32 b, [[maybe_unused]] u32 c) { \
    return static_cast<u32>(expression);                                            \
  }>
#define ON_REALS(expression) ON_BITS(bits_of(expression))
/// The special functions are good to about one place. Here they always round towards zero.
#define ROUGHLY(expression) ON_BITS(round_to_f32(expression, Rounding::zero))

i32 whole(u32 bits) { return static_cast<i32>(bits); }
double wide(u32 bits) { return real(bits); }
u32 natural(u32 bits) { return bits; }
u32 signed_24(u32 bits) { return static_cast<u32>(whole(bits << 8) >> 8); }
u32 low_16(u32 bits) { return bits & 0xffff; }
u32 low_24(u32 bits) { return bits & 0xffffff; }
u32 leading_zeros(u32 bits) { return bits == 0 ? ~0U : std::countl_zero(bits); }

template <auto value>
void compare(const Instruction& in, Lanes& result, const Lanes& x, const Lanes& y, const Lanes& z) {
  switch (in.condition) {
    case 0: return ON_BITS(value(a) < value(b))(in, result, x, y, z);
    case 1: return ON_BITS(value(a) <= value(b))(in, result, x, y, z);
    case 2: return ON_BITS(value(a) > value(b))(in, result, x, y, z);
    case 3: return ON_BITS(value(a) >= value(b))(in, result, x, y, z);
    case 4: return ON_BITS(value(a) == value(b))(in, result, x, y, z);
    default: return ON_BITS(value(a) != value(b))(in, result, x, y, z);
  }
}

template <auto value, int sign>
void add(const Instruction& in, Lanes& result, const Lanes& x, const Lanes& y, const Lanes& z) {
  if (!in.saturates && !in.halves_sum) return ON_BITS(a + sign * b)(in, result, x, y, z);
  const int width = in.sources[0].half ? 16 : 32;
  const i64 least = value(~0U) < 1 ? -(i64{1} << (width - 1)) : 0;
  for (u32 lane = 0; lane < lanes; ++lane) {
    const i64 sum = i64{value(x[lane])} + sign * i64{value(y[lane])};
    result[lane] = in.halves_sum ? sum >> 1 : std::clamp(sum, least, least + (i64{1} << width) - 1);
  }
}

/// A shift takes as many bits of its distance as the operands' width needs.
template <auto function, int position>
void shift(const Instruction& in, Lanes& result, const Lanes& x, const Lanes& y, const Lanes& z) {
  Lanes distance = position == 0 ? x : y;
  const u32 most = in.sources[0].half ? 15 : 31;
  for (u32& bits : distance) bits &= most;
  function(in, result, position == 0 ? distance : x, position == 0 ? y : distance, z);
}

void shift_with_sign(const Instruction& in, Lanes& result, const Lanes& x, const Lanes& y,
                     const Lanes& z) {
  if (in.sources[0].half) return ON_BITS(static_cast<i16>(a) >> b)(in, result, x, y, z);
  ON_BITS(whole(a) >> b)(in, result, x, y, z);
}

void count_leading(const Instruction& in, Lanes& result, const Lanes& x, const Lanes& y,
                   const Lanes& z) {
  if (in.sources[0].half) reject("counting the leading bits of a half is not simulated");
  if (in.operation->domain == Domain::bits) return ON_BITS(leading_zeros(a))(in, result, x, y, z);
  ON_BITS(leading_zeros(whole(a) < 0 ? ~a : a))(in, result, x, y, z);
}

/// The product is rounded before the sum.
constexpr auto multiply_add = ON_REALS(real(bits_of(real(a) * real(b))) + real(c));

constexpr auto power_of_two =
    ON_BITS(real(a) >= 128 ? bits_of(INFINITY) : round_to_f32(std::exp2(wide(a)), Rounding::zero));

constexpr Domain on_reals = Domain::real, on_naturals = Domain::natural,
                 on_integers = Domain::integer, on_bits = Domain::bits;

/// The hundreds of a key are the category.
const std::map<u32, Operation> operations{
    {200, {"add.f", on_reals, 2, ON_REALS(real(a) + real(b))}},
    {201, {"min.f", on_reals, 2, ON_REALS(std::fmin(real(a), real(b)))}},
    {202, {"max.f", on_reals, 2, ON_REALS(std::fmax(real(a), real(b)))}},
    {203, {"mul.f", on_reals, 2, ON_REALS(real(a) * real(b))}},
    {204,
     {"sign.f", on_reals, 1,
      ON_REALS(real(a) > 0   ? 1.F
               : real(a) < 0 ? -1.F
                             : 0.F)}},
    {205, {"cmps.f", on_reals, 2, compare<real>, true}},
    {206, {"absneg.f", on_reals, 1, ON_REALS(real(a))}},
    {209, {"floor.f", on_reals, 1, ON_REALS(std::floor(real(a)))}},
    {210, {"ceil.f", on_reals, 1, ON_REALS(std::ceil(real(a)))}},
    {211, {"rndne.f", on_reals, 1, ON_REALS(std::nearbyint(real(a)))}},
    {213, {"trunc.f", on_reals, 1, ON_REALS(std::trunc(real(a)))}},
    {216, {"add.u", on_naturals, 2, add<natural, 1>}},
    {217, {"add.s", on_integers, 2, add<whole, 1>}},
    {218, {"sub.u", on_naturals, 2, add<natural, -1>}},
    {219, {"sub.s", on_integers, 2, add<whole, -1>}},
    {220, {"cmps.u", on_naturals, 2, compare<natural>, true}},
    {221, {"cmps.s", on_integers, 2, compare<whole>, true}},
    {222, {"min.u", on_naturals, 2, ON_BITS(a < b ? a : b)}},
    {223, {"min.s", on_integers, 2, ON_BITS(whole(a) < whole(b) ? a : b)}},
    {224, {"max.u", on_naturals, 2, ON_BITS(a < b ? b : a)}},
    {225, {"max.s", on_integers, 2, ON_BITS(whole(a) < whole(b) ? b : a)}},
    {226, {"absneg.s", on_integers, 1, ON_BITS(a)}},
    {228, {"and.b", on_bits, 2, ON_BITS(a& b)}},
    {229, {"or.b", on_bits, 2, ON_BITS(a | b)}},
    {230, {"not.b", on_bits, 1, ON_BITS(~a)}},
    {231, {"xor.b", on_bits, 2, ON_BITS(a ^ b)}},
    {248, {"mul.u24", on_naturals, 2, ON_BITS(low_24(a) * low_24(b)), false, true}},
    {249, {"mul.s24", on_integers, 2, ON_BITS(signed_24(a) * signed_24(b)), false, true}},
    {250, {"mull.u", on_naturals, 2, ON_BITS(low_16(a) * low_16(b))}},
    {252, {"clz.s", on_integers, 1, count_leading}},
    {253, {"clz.b", on_bits, 1, count_leading}},
    {254, {"shl.b", on_bits, 2, shift<ON_BITS(a << b), 1>}},
    {255, {"shr.b", on_bits, 2, shift<ON_BITS(a >> b), 1>}},
    {256, {"ashr.b", on_bits, 2, shift<shift_with_sign, 1>}},
    {303, {"madsh.m16", on_naturals, 3, ON_BITS((low_16(a) * (b >> 16) << 16) + c)}},
    {304, {"mad.u24", on_naturals, 3, ON_BITS(low_24(a) * low_24(b) + c)}},
    {305, {"mad.s24", on_integers, 3, ON_BITS(signed_24(a) * signed_24(b) + c)}},
    {307, {"mad.f32", on_reals, 3, multiply_add}},
    {308, {"sel.b16", on_bits, 3, ON_BITS(b != 0 ? a : c)}},
    {309, {"sel.b32", on_bits, 3, ON_BITS(b != 0 ? a : c)}},
    {310, {"sel.s16", on_integers, 3, ON_BITS(whole(b) >= 0 ? a : c)}},
    {311, {"sel.s32", on_integers, 3, ON_BITS(whole(b) >= 0 ? a : c)}},
    {313, {"sel.f32", on_reals, 3, ON_REALS(real(real(b) >= 0 ? a : c))}},
    {314, {"sad.s16", on_integers, 3, ON_BITS(a + b + c)}},
    {315, {"sad.s32", on_integers, 3, ON_BITS(a + b + c)}},
    {324, {"shrm", on_bits, 3, shift<ON_BITS(b >> a & c), 0>}},
    {325, {"shlm", on_bits, 3, shift<ON_BITS(b << a & c), 0>}},
    {326, {"shrg", on_bits, 3, shift<ON_BITS(b >> a | c), 0>}},
    {327, {"shlg", on_bits, 3, shift<ON_BITS(b << a | c), 0>}},
    {328, {"andg", on_bits, 3, ON_BITS((b & a) | c)}},
    {400, {"rcp", on_reals, 1, ROUGHLY(1 / wide(a))}},
    {401, {"rsq", on_reals, 1, ROUGHLY(1 / std::sqrt(wide(a)))}},
    {403, {"exp2", on_reals, 1, power_of_two}},
    {406, {"sqrt", on_reals, 1, ROUGHLY(std::sqrt(wide(a)))}},
    {411, {"hexp2", on_reals, 1, power_of_two}},
};

}  // namespace

const Operation* operation_of(int category, u32 opcode) {
  const auto found = operations.find(100 * category + opcode);
  return found == operations.end() ? nullptr : &found->second;
}

}  // namespace simulator::adreno::ir3
