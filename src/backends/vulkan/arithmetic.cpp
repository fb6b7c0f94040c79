#include "backends/vulkan/arithmetic.hpp"

#include <spirv/unified1/GLSL.std.450.h>

#include <cmath>
#include <limits>

#include "support/error.hpp"

namespace frit::codegen::spirv {
namespace {

using ir::Op;

constexpr double infinity = std::numeric_limits<double>::infinity();

/// Arithmetic in one float type. Every result is marked so that the driver rearranges nothing.
struct Floats {
  Writer& writer;
  DType dtype;

  [[nodiscard]] Id exact(Id id) const {
    writer.decorate(id, {spv::DecorationNoContraction});
    return id;
  }
  [[nodiscard]] Id plain(spv::Op op, const Words& args) const {
    return exact(writer.compute(op, writer.type(dtype), args));
  }
  [[nodiscard]] Id call(GLSLstd450 function, const Words& args) const {
    const Id result = writer.extended(function, writer.type(dtype), args);
    return function == GLSLstd450Fma ? exact(result) : result;
  }
  [[nodiscard]] Id test(spv::Op op, const Words& args) const {
    return writer.compute(op, writer.type(boolean), args);
  }

  /// Corrects `rough`, which times `factor` should give `product`, by `slope` over the factor.
  [[nodiscard]] Id refined(Id rough, Id factor, Id product, double slope) const {
    const Id error = call(GLSLstd450Fma, {plain(spv::OpFNegate, {rough}), factor, product});
    const Id better = call(
        GLSLstd450Fma, {error, plain(spv::OpFDiv, {writer.number(dtype, slope), factor}), rough});
    const Id is_finite =
        test(spv::OpFOrdLessThan, {call(GLSLstd450FAbs, {better}), writer.number(dtype, infinity)});
    const Id differs = test(spv::OpFOrdNotEqual, {error, writer.number(dtype, 0)});
    return writer.compute(spv::OpSelect, writer.type(dtype),
                          {test(spv::OpLogicalAnd, {is_finite, differs}), better, rough});
  }

  [[nodiscard]] Id operate(Op op, const Words& args, bool refines) const {
    switch (op) {
      case Op::negate: return plain(spv::OpFNegate, args);
      case Op::add: return plain(spv::OpFAdd, args);
      case Op::subtract: return plain(spv::OpFSub, args);
      case Op::multiply: return plain(spv::OpFMul, args);
      case Op::divide: {
        const Id quotient = plain(spv::OpFDiv, args);
        return refines ? refined(quotient, args[1], args[0], 1) : quotient;
      }
      case Op::sqrt: {
        const Id root = call(GLSLstd450Sqrt, args);
        return refines ? refined(root, root, args[0], 0.5) : root;
      }
      case Op::fma: return call(GLSLstd450Fma, args);
      case Op::absolute: return call(GLSLstd450FAbs, args);
      case Op::exp: return call(GLSLstd450Exp, args);
      case Op::floor: return call(GLSLstd450Floor, args);
      case Op::ceil: return call(GLSLstd450Ceil, args);
      case Op::round: return call(GLSLstd450RoundEven, args);
      case Op::trunc: return call(GLSLstd450Trunc, args);
      case Op::less: return test(spv::OpFOrdLessThan, args);
      case Op::less_equal: return test(spv::OpFOrdLessThanEqual, args);
      case Op::equal: return test(spv::OpFOrdEqual, args);
      default: FRIT_ASSERT(op == Op::not_equal); return test(spv::OpFUnordNotEqual, args);
    }
  }

  /// The instruction is undefined out of range, where the result saturates.
  [[nodiscard]] Id to_integer(Id value, DType to) const {
    const bool has_sign = is_signed(to);
    const DType wide = size_of(to) < size_of(i32) ? i32 : to;
    const double end = std::ldexp(1, static_cast<int>(8 * size_of(to)) - (has_sign ? 1 : 0));
    const auto choose = [&](Id condition, Id a, Id b, DType type) {
      return writer.compute(spv::OpSelect, writer.type(type), {condition, a, b});
    };
    const Id is_low = test(spv::OpFOrdLessThan, {value, writer.number(dtype, has_sign ? -end : 0)});
    const Id is_below = test(spv::OpFOrdLessThan, {value, writer.number(dtype, end)});
    const Id is_high = test(spv::OpFOrdGreaterThanEqual, {value, writer.number(dtype, end)});
    const Id zero = writer.number(dtype, 0);
    const Id safe = choose(is_low, zero, choose(is_below, value, zero, dtype), dtype);
    const Id whole = writer.compute(is_signed(wide) ? spv::OpConvertFToS : spv::OpConvertFToU,
                                    writer.type(wide), {safe});
    return choose(
        is_high, writer.number(to, infinity),
        choose(is_low, writer.number(to, -infinity), convert(writer, whole, wide, to), to), to);
  }
};

spv::Op logical_instruction(Op op) {
  switch (op) {
    case Op::bit_not: return spv::OpLogicalNot;
    case Op::bit_and: return spv::OpLogicalAnd;
    case Op::bit_or: return spv::OpLogicalOr;
    default: FRIT_ASSERT(op == Op::bit_xor); return spv::OpLogicalNotEqual;
  }
}

spv::Op integer_instruction(Op op, bool has_sign) {
  switch (op) {
    case Op::negate: return spv::OpSNegate;
    case Op::bit_not: return spv::OpNot;
    case Op::add: return spv::OpIAdd;
    case Op::subtract: return spv::OpISub;
    case Op::multiply: return spv::OpIMul;
    case Op::divide: return has_sign ? spv::OpSDiv : spv::OpUDiv;
    case Op::fmod: return spv::OpUMod;
    case Op::bit_and: return spv::OpBitwiseAnd;
    case Op::bit_or: return spv::OpBitwiseOr;
    case Op::bit_xor: return spv::OpBitwiseXor;
    case Op::shift_left: return spv::OpShiftLeftLogical;
    case Op::shift_right: return has_sign ? spv::OpShiftRightArithmetic : spv::OpShiftRightLogical;
    case Op::less: return has_sign ? spv::OpSLessThan : spv::OpULessThan;
    case Op::less_equal: return has_sign ? spv::OpSLessThanEqual : spv::OpULessThanEqual;
    case Op::equal: return spv::OpIEqual;
    default: FRIT_ASSERT(op == Op::not_equal); return spv::OpINotEqual;
  }
}

/// A truncated quotient of 64-bit integers. NVIDIA's driver 580 spoils other values around its own
/// in a large kernel. Each round takes a float estimate that is a little low, and gains 18 bits.
Id long_quotient(Writer& writer, const Words& args, bool has_sign) {
  constexpr int rounds = 4;
  constexpr double below_one = 1 - 0x1p-19;
  const Id type = writer.type(u64), real = writer.type(f32), test = writer.type(boolean);
  const auto on = [&](spv::Op op, const Words& operands) {
    return writer.compute(op, type, operands);
  };
  const auto is_negative = [&](Id number) {
    return writer.compute(spv::OpSLessThan, test, {number, writer.number(u64, 0)});
  };
  const auto negated_if = [&](Id condition, Id number) {
    return on(spv::OpSelect, {condition, on(spv::OpSNegate, {number}), number});
  };
  const auto to_real = [&](Id number) {
    return writer.compute(spv::OpConvertUToF, real, {number});
  };
  const Id divisor = has_sign ? negated_if(is_negative(args[1]), args[1]) : args[1];
  const Id inverse =
      writer.compute(spv::OpFDiv, real, {writer.number(f32, below_one), to_real(divisor)});
  Id rest = has_sign ? negated_if(is_negative(args[0]), args[0]) : args[0];
  Id quotient = writer.number(u64, 0);
  for (int round = 0; round < rounds; ++round) {
    const Id part =
        on(spv::OpConvertFToU, {writer.compute(spv::OpFMul, real, {to_real(rest), inverse})});
    quotient = on(spv::OpIAdd, {quotient, part});
    rest = on(spv::OpISub, {rest, on(spv::OpIMul, {part, divisor})});
  }
  const Id is_short = writer.compute(spv::OpULessThanEqual, test, {divisor, rest});
  quotient = on(spv::OpIAdd, {quotient, convert(writer, is_short, boolean, u64)});
  if (!has_sign) return quotient;
  return negated_if(is_negative(on(spv::OpBitwiseXor, args)), quotient);
}

Id integer_operation(Writer& writer, const ir::Expr& operation, const Words& args) {
  const ir::Exprs& operands = operation->args;
  const bool has_sign =
      is_signed(operands[0]->dtype) && (operands[0]->low < 0 || operands.back()->low < 0);
  const Id type = writer.type(operation->dtype);
  const bool is_long = size_of(operands[0]->dtype) == sizeof(int64_t);
  const auto plain = [&](Op op, const Words& ids) {
    if (op == Op::divide && is_long) return long_quotient(writer, ids, has_sign);
    return writer.compute(integer_instruction(op, has_sign), type, ids);
  };
  switch (operation->op) {
    case Op::absolute: return writer.extended(GLSLstd450SAbs, type, args);
    case Op::minimum:
      return writer.extended(has_sign ? GLSLstd450SMin : GLSLstd450UMin, type, args);
    case Op::maximum:
      return writer.extended(has_sign ? GLSLstd450SMax : GLSLstd450UMax, type, args);
    case Op::fmod:
      // Vulkan leaves the remainder of a negative number undefined.
      if (has_sign || is_long)
        return plain(Op::subtract,
                     {args[0], plain(Op::multiply, {plain(Op::divide, args), args[1]})});
      [[fallthrough]];
    default: return plain(operation->op, args);
  }
}

}  // namespace

Id convert(Writer& writer, Id value, DType from, DType to) {
  const auto cast = [&](spv::Op op) { return writer.compute(op, writer.type(to), {value}); };
  // Unless it is marked, Mesa drops a rounding that is followed by a widening.
  const auto resize = [&](Id type, Id number) {
    return Floats{writer, to}.exact(writer.compute(spv::OpFConvert, type, {number}));
  };
  if (from == to) return value;
  if (from == f16) {
    value = writer.compute(spv::OpBitcast, writer.float_type(2), {value});
    return convert(writer, resize(writer.type(f32), value), f32, to);
  }
  if (to == f16) {
    value = resize(writer.float_type(2), convert(writer, value, from, f32));
    return cast(spv::OpBitcast);
  }
  if (from == boolean)
    return writer.compute(spv::OpSelect, writer.type(to),
                          {value, writer.number(to, 1), writer.number(to, 0)});
  if (to == boolean) {
    return writer.compute(is_float(from) ? spv::OpFUnordNotEqual : spv::OpINotEqual,
                          writer.type(to), {value, writer.number(from, 0)});
  }
  if (is_float(from))
    return is_float(to) ? resize(writer.type(to), value)
                        : Floats{writer, from}.to_integer(value, to);
  if (is_float(to)) return cast(is_signed(from) ? spv::OpConvertSToF : spv::OpConvertUToF);
  if (size_of(from) == size_of(to)) return value;
  return cast(is_signed(from) ? spv::OpSConvert : spv::OpUConvert);
}

Id operate(Writer& writer, const ir::Expr& operation, const Words& operands, bool refines) {
  const DType from = operation->args.back()->dtype;
  const Op op = operation->op;
  if (op == Op::cast) return convert(writer, operands[0], from, operation->dtype);
  const Id type = writer.type(operation->dtype);
  if (op == Op::bitcast)
    return writer.type(from) == type ? operands[0] : writer.compute(spv::OpBitcast, type, operands);
  if (op == Op::select) return writer.compute(spv::OpSelect, type, operands);
  FRIT_ASSERT(!is_half(from));
  if (is_float(from)) return Floats{writer, from}.operate(op, operands, refines);
  if (from == boolean) return writer.compute(logical_instruction(op), type, operands);
  return integer_operation(writer, operation, operands);
}

}  // namespace frit::codegen::spirv
