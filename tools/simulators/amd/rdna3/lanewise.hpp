#pragma once

#include <bit>
#include <type_traits>

#include "amd/rdna3/wave.hpp"
#include "common/half.hpp"

/// Makes an opcode of a function on one lane, whose signature gives the types of the operands.
namespace simulator::amd {

constexpr int vop2(int code) { return 256 + code; }
constexpr int vop1(int code) { return 384 + code; }

/// An f16 operand or result. A double holds its sums and products exactly, so they round once.
struct Half {
  Half(double number) : value(number) {}
  operator double() const { return value; }
  double value;
};

/// A result, and a bit of a mask.
template <class Value>
struct Carried {
  Value value;
  bool carry;
};

template <class Value>
constexpr Type type_of = std::is_same_v<Value, bool>     ? Type::mask
                         : std::is_same_v<Value, Half>   ? Type::f16
                         : std::is_same_v<Value, float>  ? Type::f32
                         : std::is_same_v<Value, double> ? Type::f64
                         : std::is_same_v<Value, i64>    ? Type::i64
                         : sizeof(Value) == 8            ? Type::b64
                         : sizeof(Value) == 2            ? Type::b16
                                                         : Type::b32;

template <class Value>
using BitsOf = std::conditional_t<sizeof(Value) == 8 && !std::is_same_v<Value, Half>, u64, u32>;

template <class Value>
Value from_bits(BitsOf<Value> bits) {
  if constexpr (std::is_same_v<Value, Half>)
    return from_half(static_cast<u16>(bits));
  else if constexpr (std::is_floating_point_v<Value>)
    return std::bit_cast<Value>(bits);
  else
    return static_cast<Value>(bits);
}

template <class Value>
BitsOf<Value> to_bits(Value value) {
  if constexpr (std::is_same_v<Value, Half>)
    return to_half(value);
  else if constexpr (std::is_floating_point_v<Value>)
    return std::bit_cast<BitsOf<Value>>(value);
  else
    return static_cast<BitsOf<Value>>(value);
}

template <class Result>
struct Outcome {
  using Value = Result;
  static constexpr bool carries = false;
};
template <class Inner>
struct Outcome<Carried<Inner>> {
  using Value = Inner;
  static constexpr bool carries = true;
};

template <class Function, class Signature = decltype(&Function::operator())>
struct Lanewise;

template <class Function, class Result, class... Sources>
struct Lanewise<Function, Result (Function::*)(Sources...) const> {
  using Value = typename Outcome<Result>::Value;

  template <std::size_t... index>
  static void run_with(Wave& wave, const Instruction& instruction, std::index_sequence<index...>) {
    struct Space {
      Lanes<u32> narrow;
      Lanes<u64> wide;
    };
    std::array<Space, sizeof...(Sources)> spaces;
    const auto read = [&]<class Bits>(Bits, std::size_t i) {
      if constexpr (sizeof(Bits) == 8)
        return wave.read(instruction.sources[i], spaces[i].wide).data();
      else
        return wave.read(instruction.sources[i], spaces[i].narrow).data();
    };
    [&](const auto* __restrict... sources) {
      Lanes<BitsOf<Value>> results;
      Lanes<u32> carries;
      for (int lane = 0; lane < lanes; ++lane) {
        const Result result = Function{}(from_bits<Sources>(sources[lane])...);
        if constexpr (Outcome<Result>::carries) {
          results[lane] = to_bits(result.value);
          carries[lane] = result.carry ? 1 : 0;
        } else {
          results[lane] = to_bits(result);
        }
      }
      wave.write(instruction, results);
      if constexpr (Outcome<Result>::carries) wave.write_mask(instruction.carry, carries);
    }(read(BitsOf<Sources>{}, index)...);
  }

  static void run(Wave& wave, const Instruction& instruction) {
    run_with(wave, instruction, std::index_sequence_for<Sources...>());
  }

  static constexpr Type result = type_of<Value>;
  static constexpr std::array<Type, 4> sources{type_of<Sources>...};
  static constexpr int traits = Outcome<Result>::carries ? Opcode::carries : 0;
};

class VectorTable {
 public:
  explicit VectorTable(Opcodes& opcodes) : opcodes_(opcodes) {}

  /// The name leaves out "v_".
  template <class Function>
  void operator()(int code, std::string_view name, Function /*function*/, int traits = 0) const {
    using Made = Lanewise<Function>;
    add(code, name, Made::run, Made::result, Made::sources, Made::traits | traits);
  }
  /// What an opcode does with the clamp bit.
  template <class Function>
  void saturating(int code, Function /*function*/) const {
    opcodes_.find(Format::vop3, code)->saturating = Lanewise<Function>::run;
  }
  [[gnu::noinline]] void add(int code, std::string_view name, Run run, Type result,
                             const std::array<Type, 4>& sources, int traits) const {
    opcodes_.add(Format::vop3, code, {"v_" + std::string(name), run, result, sources, traits});
  }

 private:
  Opcodes& opcodes_;
};

}  // namespace simulator::amd
