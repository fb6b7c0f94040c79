#include "backends/mesa/plugin/arithmetic.hpp"

#include <cmath>

namespace frit::mesa {
namespace {

using ir::Op;

struct Floats {
  Shader& shader;
  DType dtype;
  Refinement refinement = Refinement::none;

  [[nodiscard]] Value number(double value) const { return shader.number(dtype, value); }
  [[nodiscard]] Value below(Value a, Value b) const { return shader.alu("flt", {a, b}); }
  [[nodiscard]] Value size(Value value) const { return shader.alu("fabs", {value}); }
  [[nodiscard]] Value times(Value a, Value b) const { return shader.alu("fmul", {a, b}); }
  [[nodiscard]] Value either(Value test, Value a, Value b) const {
    return shader.alu("bcsel", {test, a, b});
  }

  /// product - a * b, with no rounding of a * b, or 0 where that cannot be told.
  [[nodiscard]] Value residual(Value a, Value b, Value product) const {
    const auto subtract = [&](Value from, Value x, Value y) {
      return shader.alu("ffma", {shader.alu("fneg", {x}), y, from});
    };
    if (refinement == Refinement::fused) return subtract(product, a, b);
    // Halves of 12 bits multiply exactly, as long as none of their products is subnormal.
    constexpr std::uint32_t upper_half = 0xfffff000;
    const auto halves = [&](Value whole) {
      Value upper = shader.alu("iand", {whole, shader.integer(upper_half)});
      return std::array{upper, shader.alu("fadd", {whole, shader.alu("fneg", {upper})})};
    };
    Value rest = product;
    const std::array of_b = halves(b);
    for (Value x : halves(a)) {
      for (Value y : of_b) rest = subtract(rest, x, y);
    }
    return either(below(number(0x1p-78), size(product)), rest, number(0));
  }

  /// One step of Newton's method on rough * factor = product, unless that is exact or overflows.
  [[nodiscard]] Value corrected(Value rough, Value factor, Value product, Value gain) const {
    Value miss = residual(rough, factor, product);
    Value better = shader.alu("ffma", {miss, gain, rough});
    Value helps =
        shader.alu("iand", {below(number(0), size(miss)), below(size(better), number(INFINITY))});
    return either(helps, better, rough);
  }

  /// The hardware takes subnormal operands and results for zero, so extreme ones are scaled.
  [[nodiscard]] Value scale_for(Value value, double up, double down) const {
    const double limit = dtype == f32 ? 0x1p100 : 0x1p900;
    return either(below(size(value), number(1 / limit)), number(up),
                  either(below(number(limit), size(value)), number(down), number(1)));
  }

  [[nodiscard]] Value quotient(Value a, Value b) const {
    Value scale = scale_for(b, 0x1p60, 0x1p-8);
    a = times(a, scale);
    b = times(b, scale);
    Value inverse = shader.alu("frcp", {b});
    return corrected(times(a, inverse), b, a, inverse);
  }

  [[nodiscard]] Value root(Value a) const {
    Value scaled = times(a, scale_for(a, 0x1p60, 1));
    Value rough = shader.alu("fsqrt", {scaled});
    Value gain = times(number(0.5), shader.alu("frsq", {scaled}));
    return times(corrected(rough, rough, scaled, gain), scale_for(a, 0x1p-30, 1));
  }

  /// NIR leaves the result undefined for NaN and out of range.
  [[nodiscard]] Value to_integer(Value value, DType to) const {
    const int bits = bits_of(to);
    const double end = std::ldexp(1, is_signed(to) ? bits - 1 : bits);
    Value is_low = below(value, number(is_signed(to) ? -end : 0));
    Value safe = either(is_low, number(0), either(below(value, number(end)), value, number(0)));
    Value whole =
        shader.alu(fmt::format("f2{}{}", is_signed(to) ? 'i' : 'u', std::max(bits, 32)), {safe});
    return either(shader.alu("fge", {value, number(end)}), shader.number(to, INFINITY),
                  either(is_low, shader.number(to, -INFINITY), shader.resized(whole, bits)));
  }
};

const char* float_operation(Op op) {
  switch (op) {
    case Op::negate: return "fneg";
    case Op::absolute: return "fabs";
    case Op::floor: return "ffloor";
    case Op::ceil: return "fceil";
    case Op::round: return "fround_even";
    case Op::trunc: return "ftrunc";
    case Op::add: return "fadd";
    case Op::multiply: return "fmul";
    case Op::divide: return "fdiv";
    case Op::fma: return "ffma";
    case Op::less: return "flt";
    case Op::less_equal: return "fge";
    case Op::equal: return "feq";
    default: FRIT_ASSERT(op == Op::not_equal); return "fneu";
  }
}

const char* integer_operation(Op op, bool has_sign) {
  switch (op) {
    case Op::negate: return "ineg";
    case Op::absolute: return "iabs";
    case Op::bit_not: return "inot";
    case Op::add: return "iadd";
    case Op::subtract: return "isub";
    case Op::multiply: return "imul";
    case Op::divide: return has_sign ? "idiv" : "udiv";
    case Op::fmod: return has_sign ? "irem" : "umod";
    case Op::minimum: return has_sign ? "imin" : "umin";
    case Op::maximum: return has_sign ? "imax" : "umax";
    case Op::bit_and: return "iand";
    case Op::bit_or: return "ior";
    case Op::bit_xor: return "ixor";
    case Op::shift_left: return "ishl";
    case Op::shift_right: return has_sign ? "ishr" : "ushr";
    case Op::less: return has_sign ? "ilt" : "ult";
    case Op::less_equal: return has_sign ? "ige" : "uge";
    case Op::equal: return "ieq";
    default: FRIT_ASSERT(op == Op::not_equal); return "ine";
  }
}

}  // namespace

Value convert(Shader& shader, Value value, DType from, DType to) {
  const auto cast = [&](const char* kind) {
    return shader.alu(kind + std::to_string(bits_of(to)), {value});
  };
  if (from == to) return value;
  if (to == boolean)
    return shader.alu(is_float(from) ? "fneu" : "ine", {value, shader.number(from, 0)});
  if (from == boolean)
    return shader.alu("bcsel", {value, shader.number(to, 1), shader.number(to, 0)});
  if (is_float(from))
    return is_float(to) ? cast("f2f") : Floats{shader, from}.to_integer(value, to);
  if (!is_float(to)) return shader.resized(value, bits_of(to), is_signed(from));
  value = shader.resized(value, std::max(bits_of(from), 32), is_signed(from));
  return cast(is_signed(from) ? "i2f" : "u2f");
}

Value narrow_gradually(Shader& shader, Value value) {
  const Floats floats{shader, f32};
  constexpr double least_normal = 0x1p-14;
  // The last place of a sum with 0.5 is that of a subnormal f16.
  Value steps = shader.alu("fadd", {floats.size(value), floats.number(0.5)});
  Value sign =
      shader.alu("iand", {shader.alu("ushr", {value, shader.integer(16)}), shader.integer(0x8000)});
  return floats.either(floats.below(floats.size(value), floats.number(least_normal)),
                       shader.resized(shader.alu("ior", {steps, sign}), 16),
                       convert(shader, value, f32, f16));
}

Value operate(Shader& shader, const ir::Expr& operation, Values operands, Refinement refinement) {
  const ir::Exprs& args = operation->args;
  const DType from = args.back()->dtype;
  const Op op = operation->op;
  if (op == Op::cast) return convert(shader, operands[0], from, operation->dtype);
  if (op == Op::bitcast) return operands[0];
  if (op == Op::select) return shader.alu("bcsel", operands);
  if (op == Op::less_equal) std::swap(operands[0], operands[1]);
  if (!is_float(from)) {
    if (op == Op::shift_left || op == Op::shift_right)
      operands[1] = shader.resized(operands[1], 32);
    const bool has_sign = is_signed(from) && (args[0]->low < 0 || args.back()->low < 0);
    return shader.alu(integer_operation(op, has_sign), operands);
  }
  const Floats floats{shader, from, refinement};
  const bool refines = refinement != Refinement::none;
  if (op == Op::subtract)
    return shader.alu("fadd", {operands[0], shader.alu("fneg", {operands[1]})});
  if (op == Op::exp)
    return shader.alu("fexp2", {floats.times(operands[0], floats.number(M_LOG2E))});
  if (refines && op == Op::divide) return floats.quotient(operands[0], operands[1]);
  if (op == Op::sqrt) {
    Value root = refines ? floats.root(operands[0]) : shader.alu("fsqrt", operands);
    // NIR's expansion for f64 makes a number of some negative operands.
    return from == f64 ? floats.either(shader.alu("fge", {operands[0], floats.number(0)}), root,
                                       floats.number(NAN))
                       : root;
  }
  return shader.alu(float_operation(op), operands);
}

}  // namespace frit::mesa
