#include "ops/pointwise.hpp"

#include <algorithm>

#include "ops/numbers.hpp"
#include "ops/views.hpp"
#include "support/error.hpp"

namespace frit::ops {
namespace {

bool fits(const Term& scalar, DType dtype) {
  const int64_t number = scalar.scalar.integer;
  if (scalar.dtype == u64 && number < 0) return dtype == u64;
  const int bits = 8 * static_cast<int>(size_of(dtype));
  if (is_unsigned(dtype)) return number >= 0 && (bits == 64 || number >> bits == 0);
  return number >> (bits - 1) == 0 || number >> (bits - 1) == -1;
}

DType common_type(std::string_view name, const std::vector<Term>& terms) {
  DType dtype = boolean;
  for (const Term& term : terms) {
    if (term.value) dtype = promote(name, dtype, term.dtype);
  }
  for (const Term& term : terms) {
    if (term.value) continue;
    if (is_float(term.dtype)) dtype = float_type(dtype);
    if (is_integer(term.dtype) && dtype == boolean) dtype = i64;
  }
  return is_fp8(dtype) ? f32 : dtype;
}

bool needs_float(Op op) { return op == Op::sqrt || ir::is_transcendental(op); }

bool is_bitwise(Op op) { return op == Op::bit_not || (op >= Op::bit_and && op <= Op::bit_xor); }

void check_type(Op op, const Value& operand) {
  const DType dtype = operand->dtype;
  const bool integers_only = op == Op::shift_left || op == Op::shift_right ||
                             op == Op::floor_divide || op == Op::remainder;
  const bool allowed = is_bitwise(op)  ? !is_float(dtype)
                       : integers_only ? is_integer(dtype)
                                       : dtype != boolean;
  if (!allowed) {
    refuse("{}: is not defined for {}; convert it first", ir::name_of(op), describe(operand));
  }
}

/// An operation on bools in terms of the logical ones, as NumPy has it.
Value logical(Op op, const Value& a, const Value& b) {
  switch (op) {
    case Op::add:
    case Op::maximum: return a | b;
    case Op::multiply:
    case Op::minimum: return a & b;
    case Op::less: return ~a & b;
    case Op::less_equal: return ~a | b;
    case Op::equal: return ~(a ^ b);
    case Op::not_equal: return a ^ b;
    default: return nullptr;
  }
}

}  // namespace

DType promote(std::string_view name, DType a, DType b) {
  if (a > b) std::swap(a, b);
  if (is_fp8(b) && a != b && a != boolean) return is_float(a) && !is_fp8(a) ? a : f32;
  if (a == f16 && b == bf16) return f32;
  if (!is_signed(a) || !is_unsigned(b)) return b;
  if (b == u64) refuse("{}: {} and u64 have no common type; convert one first", name, name_of(a));
  return signed_type(std::max(size_of(a), 2 * size_of(b)));
}

Expr constant_of(std::string_view name, const Term& scalar, DType dtype) {
  if (is_integer(scalar.dtype) && is_integer(dtype) && !fits(scalar, dtype)) {
    refuse("{}: {} does not fit in {}", name,
           ir::to_string(ir::constant(scalar.dtype, scalar.scalar)), name_of(dtype));
  }
  return ir::cast(ir::constant(scalar.dtype, scalar.scalar), dtype);
}

Values unify(std::string_view name, const std::vector<Term>& terms) {
  const DType dtype = common_type(name, terms);
  Shape shape;
  for (const Term& term : terms) {
    if (term.value) shape = broadcast_shapes(name, shape, term.value->shape);
  }
  Values result;
  for (const Term& term : terms) {
    result.push_back(term.value ? broadcast_to(astype(term.value, dtype), shape)
                                : ir::formula(shape, constant_of(name, term, dtype)));
  }
  return result;
}

Value astype(const Value& source, DType dtype) {
  if (source->dtype == dtype) return source;
  if (const auto element = uniform_element(source)) {
    const Expr converted = ir::cast(*element, dtype);
    return ir::formula(source->shape,
                       is_users_number(*element) ? as_users_number(converted) : converted);
  }
  return ir::cast(source, dtype);
}

Value widen(const Value& source) { return astype(source, source->dtype == f64 ? f64 : f32); }

DType float_type(DType dtype) { return is_float(dtype) && !is_fp8(dtype) ? dtype : f32; }

Value unary(Op op, const Value& source) {
  if (needs_float(op) || (is_fp8(source->dtype) && !is_bitwise(op)))
    return ir::pointwise(op, {astype(source, float_type(source->dtype))});
  if (op >= Op::floor && op <= Op::trunc && !is_float(source->dtype)) return source;
  if (op == Op::absolute && !is_float(source->dtype) && !is_signed(source->dtype)) return source;
  check_type(op, source);
  return ir::pointwise(op, {source});
}

Value binary(Op op, const Term& a, const Term& b) {
  Values operands = unify(ir::name_of(op), {a, b});
  if (needs_float(op)) {
    for (Value& operand : operands) operand = astype(operand, float_type(operand->dtype));
  }
  if (operands[0]->dtype == boolean) {
    if (Value result = logical(op, operands[0], operands[1])) return result;
  }
  check_type(op, operands[0]);
  return ir::pointwise(op, std::move(operands));
}

Value where(const Value& condition, const Term& if_true, const Term& if_false) {
  const bool keeps_fp8 = is_fp8(if_true.dtype) && if_true.dtype == if_false.dtype;
  const Values choices =
      keeps_fp8 ? Values{if_true.value, if_false.value} : unify("where", {if_true, if_false});
  const Shape shape = broadcast_shapes(
      "where", broadcast_shapes("where", choices[0]->shape, choices[1]->shape), condition->shape);
  return ir::pointwise(
      Op::select, {broadcast_to(astype(condition, boolean), shape), broadcast_to(choices[0], shape),
                   broadcast_to(choices[1], shape)});
}

Value operator/(const Term& a, const Term& b) {
  const DType dtype = float_type(common_type("divide", {a, b}));
  const auto real = [&](const Term& term) { return term.value ? astype(term.value, dtype) : term; };
  return binary(Op::divide, real(a), real(b));
}

Value operator+(const Term& a, const Term& b) { return binary(Op::add, a, b); }
Value operator-(const Term& a, const Term& b) { return binary(Op::subtract, a, b); }
Value operator*(const Term& a, const Term& b) { return binary(Op::multiply, a, b); }
Value operator&(const Term& a, const Term& b) { return binary(Op::bit_and, a, b); }
Value operator|(const Term& a, const Term& b) { return binary(Op::bit_or, a, b); }
Value operator^(const Term& a, const Term& b) { return binary(Op::bit_xor, a, b); }
Value operator-(const Value& source) { return unary(Op::negate, source); }
Value operator~(const Value& source) { return unary(Op::bit_not, source); }
Value less(const Term& a, const Term& b) { return binary(Op::less, a, b); }
Value less_equal(const Term& a, const Term& b) { return binary(Op::less_equal, a, b); }
Value equal(const Term& a, const Term& b) { return binary(Op::equal, a, b); }
Value not_equal(const Term& a, const Term& b) { return binary(Op::not_equal, a, b); }
Value minimum(const Term& a, const Term& b) { return binary(Op::minimum, a, b); }
Value maximum(const Term& a, const Term& b) { return binary(Op::maximum, a, b); }

Value clip(const Value& source, const Term& low, const Term& high) {
  return minimum(maximum(source, low), high);
}

}  // namespace frit::ops
