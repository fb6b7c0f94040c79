// Operands, conversions and results. The operations themselves are in operations.cpp.
#include <algorithm>

#include "adreno/ir3/numbers.hpp"
#include "adreno/ir3/wave.hpp"

namespace simulator::adreno::ir3 {
namespace {

constexpr std::array<u32, 12> float_table{0,          0x3f000000, 0x3f800000, 0x40000000,
                                          0x402df854, 0x40490fdb, 0x3ea2f983, 0x3f317218,
                                          0x3fb8aa3b, 0x3e9a209b, 0x40549a78, 0x40800000};

template <class Function>
const Lanes& map_lanes(const Lanes& values, Lanes& room, const Function& function) {
  for (u32 lane = 0; lane < lanes; ++lane) room[lane] = function(values[lane]);
  return room;
}

u32 signed_16(u32 bits) { return static_cast<u32>(static_cast<i16>(bits)); }

/// A byte is widened with its sign, whatever the name of its type.
u32 widen_integer(u32 bits, Type from) {
  return from == Type::u8    ? static_cast<u32>(static_cast<i8>(bits))
         : from == Type::s16 ? signed_16(bits)
                             : bits;
}

u32 to_integer(double value, Type to) {
  const bool has_sign = to == Type::s16 || to == Type::s32;
  const double end = std::ldexp(1, static_cast<int>(8 * bytes_of(to)) - (has_sign ? 1 : 0));
  return std::isnan(value) ? 0 : static_cast<i64>(std::clamp(value, has_sign ? -end : 0, end - 1));
}

const Lanes& convert(const Instruction& in, const Lanes& values, Lanes& room) {
  const Type from = in.source_type, to = in.type;
  if (from == to) return values;
  if (!is_float(from) && !is_float(to))
    return map_lanes(values, room, [&](u32 bits) { return widen_integer(bits, from); });
  if (from == Type::u8 || to == Type::u8 || (!is_float(to) && in.rounding != Rounding::zero))
    reject("the chip has no conversion '{}'", to_string(in));
  if (from == Type::f16 && to == Type::f32)
    return map_lanes(values, room, [](u32 bits) { return widened(bits); });
  return map_lanes(values, room, [&](u32 bits) {
    const double value = is_float(from) ? double{real(from == Type::f16 ? widened(bits) : bits)}
                         : from == Type::u32 ? static_cast<double>(bits)
                                             : static_cast<i32>(widen_integer(bits, from));
    return to == Type::f32   ? round_to_f32(value, in.rounding)
           : to == Type::f16 ? round_to_f16(value, in.rounding)
                             : to_integer(value, to);
  });
}

}  // namespace

/// A half instruction reads all of a constant, and converts it.
const Lanes& Wave::fetch(const Operand& operand, u32 step, bool is_real, Lanes& room) {
  const u32 number = operand.value + (operand.advances ? step : 0);
  if (operand.kind == Operand::reg) return registers_.read(number, operand.half, active(), room);
  u32 value = operand.kind == Operand::table ? float_table[operand.value] : operand.value;
  if (operand.kind == Operand::constant) {
    if (number >= shader_->constant_words || !shader_->constants.is_set[number])
      reject("c{}.{} is read, and has not been loaded", number / 4, "xyzw"[number % 4]);
    value = shader_->constants.words[number];
  }
  if (operand.half && is_real && operand.kind != Operand::immediate)
    value = round_to_f16(real(value), Rounding::even);
  room.fill(operand.half ? value & 0xffff : value);
  return room;
}

const Lanes& Wave::operand(const Operand& operand, u32 step, Domain domain, Lanes& room) {
  constexpr u32 sign = 0x80000000;
  const Lanes* values = &fetch(operand, step, domain == Domain::real, room);
  const auto apply = [&](const auto& function) { values = &map_lanes(*values, room, function); };
  if (domain == Domain::real) {
    if (operand.half) apply([](u32 bits) { return widened(bits); });
    if (operand.absolute) apply([](u32 bits) { return bits & ~sign; });
    if (operand.negated) apply([](u32 bits) { return bits ^ sign; });
  } else if (domain == Domain::bits) {
    const u32 all = operand.half ? 0xffff : ~0U;
    if (operand.negated) apply([all](u32 bits) { return bits ^ all; });
  } else {
    if (operand.half && domain == Domain::integer) apply([](u32 bits) { return signed_16(bits); });
    if (operand.absolute) apply([](u32 bits) { return (bits & sign) != 0 ? -bits : bits; });
    if (operand.negated) apply([](u32 bits) { return -bits; });
  }
  return *values;
}

void Wave::move(const Instruction& in) {
  std::array<Lanes, 4> values;
  for (u32 step = 0; step <= in.repeats; ++step) {
    for (u32 i = 0; i < in.count; ++i) {
      values[i] =
          convert(in, fetch(in.sources[i], step, is_float(in.source_type), values[i]), values[i]);
    }
    for (u32 i = 0; i < in.count; ++i)
      registers_.write(in.results[i].value + step, in.results[i].half, active(), values[i]);
  }
}

void Wave::compute(const Instruction& in) {
  const Operation& operation = *in.operation;
  const Operand& place = in.results[0];
  const bool is_real = operation.domain == Domain::real && !operation.compares;
  const bool widens = in.sources[0].half && !place.half && !operation.has_wide_result;
  alignas(64) std::array<Lanes, 3> rooms;
  alignas(64) Lanes result;
  const auto apply = [&](const auto& function) { map_lanes(result, result, function); };
  for (u32 step = 0; step <= in.repeats; ++step) {
    std::array<const Lanes*, 3> operands{};
    for (int i = 0; i < 3; ++i) {
      operands[i] = i < operation.operands
                        ? &operand(in.sources[i], step, operation.domain, rooms[i])
                        : operands[0];
    }
    operation.apply(in, result, *operands[0], *operands[1], *operands[2]);
    if (is_real) {
      if (in.saturates)
        apply([](u32 bits) { return bits_of(real(bits) > 0 ? std::min(real(bits), 1.F) : 0); });
      const Rounding rounding = in.sources[0].half ? Rounding::even : Rounding::zero;
      if (widens || place.half) apply([&](u32 bits) { return round_to_f16(real(bits), rounding); });
      if (widens) apply([](u32 bits) { return widened(bits); });
    } else if (widens && operation.domain == Domain::integer) {
      apply([](u32 bits) { return signed_16(bits); });
    } else if (widens) {
      apply([](u32 bits) { return bits & 0xffff; });
    }
    registers_.write(place.value + step, place.half, active(), result,
                     in.category == 4 ? Registers::unit : Registers::none);
  }
}

}  // namespace simulator::adreno::ir3
