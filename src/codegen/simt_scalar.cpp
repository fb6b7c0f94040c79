#include "codegen/simt_scalar.hpp"

#include <cmath>

#include "ir/arithmetic.hpp"
#include "support/error.hpp"

namespace frit::codegen::simt {
namespace {

using ir::Op;

std::string float_to_integer(const std::string& a, DType from, DType to) {
  const bool wide = size_of(to) == size_of(i64);
  const char* kind = is_unsigned(to) ? (wide ? "ull" : "uint") : (wide ? "ll" : "int");
  // These saturate; a plain cast would be undefined out of range.
  std::string result = fmt::format("__{}2{}_rz({})", from == f32 ? "float" : "double", kind, a);
  if (size_of(to) < size_of(i32)) {
    result = fmt::format("min(max({}, {}{}), {}{})", result, ir::lowest(to),
                         is_unsigned(to) ? "u" : "", ir::highest(to), is_unsigned(to) ? "u" : "");
  }
  return fmt::format("{0} != {0} ? 0 : {1}", a, result);
}

std::string convert(const std::string& a, DType from, DType to) {
  if (is_half(from)) return convert(fmt::format("from_{}({})", name_of(from), a), f32, to);
  if (is_half(to)) return fmt::format("to_{}({})", name_of(to), a);
  if (is_float(from) && is_integer(to)) return float_to_integer(a, from, to);
  return from == to ? a : fmt::format("({}){}", name_of(to), a);
}

std::string float_operation(Op op, DType dtype, const Texts& args, bool approximate) {
  const auto call = [&](std::string_view name) {
    return fmt::format("{}{}({})", name, dtype == f32 ? "f" : "", join(args));
  };
  approximate = approximate && dtype == f32;
  switch (op) {
    case Op::negate: return "-" + args[0];
    case Op::absolute: return call("fabs");
    case Op::round: return call("rint");
    case Op::power: return call("pow");
    case Op::exp: return call(approximate ? "__exp" : "exp");
    case Op::sqrt: return call(approximate ? "near_sqrt" : "sqrt");
    case Op::erf: return approximate ? fmt::format("near_erf({})", args[0]) : call("erf");
    case Op::minimum:
    case Op::maximum: return fmt::format("{}({})", name_of(op), join(args));
    case Op::divide:
      return approximate ? fmt::format("near_divide({})", join(args)) : infix(op, args[0], args[1]);
    case Op::fmod:
    case Op::atan2:
    case Op::fma: return call(name_of(op));
    default: return is_unary(op) ? call(name_of(op)) : infix(op, args[0], args[1]);
  }
}

}  // namespace

std::string_view stored_type_name(DType dtype) { return name_of(dtype == boolean ? u8 : dtype); }

std::string literal(DType dtype, ir::Scalar scalar) {
  if (dtype == boolean) return scalar.integer != 0 ? "true" : "false";
  if (dtype == i32 && scalar.integer >= 0) return std::to_string(scalar.integer);
  if (!is_float(dtype)) {
    if (scalar.integer == ir::lowest(i64)) return fmt::format("({})(1ull << 63)", name_of(dtype));
    return fmt::format("({})({}ll)", name_of(dtype), scalar.integer);
  }
  if (!is_half(dtype) && std::isfinite(scalar.real)) {
    const std::string text = fmt::format("{:a}{}", scalar.real, dtype == f32 ? "f" : "");
    return std::signbit(scalar.real) ? "(" + text + ")" : text;
  }
  const auto bits = ir::reinterpret(scalar, dtype, unsigned_type(size_of(dtype))).integer;
  return from_bits(fmt::format("{:#x}u", static_cast<std::uint64_t>(bits)), dtype);
}

std::string to_bits(const std::string& value, DType dtype) {
  if (dtype == f32) return fmt::format("__float_as_uint({})", value);
  if (dtype == f64) return fmt::format("(u64)__double_as_longlong({})", value);
  return fmt::format("({}){}", name_of(unsigned_type(size_of(dtype))), value);
}

std::string from_bits(const std::string& bits, DType dtype) {
  if (dtype == f32) return fmt::format("__uint_as_float({})", bits);
  if (dtype == f64) return fmt::format("__longlong_as_double({})", bits);
  if (dtype == boolean) return fmt::format("((u8){} != 0)", bits);
  return fmt::format("({}){}", name_of(dtype), bits);
}

std::string compute(const ir::Expr& operation, const ir::Expr& result, const Texts& operands,
                    bool approximate) {
  const DType dtype = operation->args.back()->dtype;
  switch (operation->op) {
    case Op::cast: return convert(operands[0], dtype, operation->dtype);
    case Op::bitcast: return from_bits(to_bits(operands[0], dtype), operation->dtype);
    case Op::select: return fmt::format("{} ? {} : {}", operands[0], operands[1], operands[2]);
    default:
      FRIT_ASSERT(!is_half(dtype));
      return is_float(dtype) ? float_operation(operation->op, dtype, operands, approximate)
                             : integer_operation(operation, result, operands);
  }
}

}  // namespace frit::codegen::simt
