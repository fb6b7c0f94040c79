#include <frit/nn_ops.hpp>

#include "api/numbers.hpp"
#include "api/operands.hpp"
#include "ops/float_bits.hpp"
#include "support/error.hpp"

namespace frit {
namespace {

using api::value_of;
using ir::Op;
using ops::Term;

Term term_of(const Operand& operand) {
  if (const auto* tensor = std::get_if<Tensor>(&operand.value)) return value_of(*tensor);
  if (const auto* truth = std::get_if<bool>(&operand.value)) return *truth;
  if (const auto* number = std::get_if<std::int64_t>(&operand.value)) return *number;
  if (const auto* number = std::get_if<std::uint64_t>(&operand.value)) return *number;
  return std::get<double>(operand.value);
}

Tensor among_operands(std::initializer_list<const Operand*> operands, ir::Value value) {
  std::vector<Tensor> tensors;
  for (const Operand* operand : operands) {
    if (const auto* tensor = std::get_if<Tensor>(&operand->value)) tensors.push_back(*tensor);
  }
  return api::among(tensors, std::move(value));
}

Tensor apply(Op op, const Tensor& x) { return api::like(x, ops::unary(op, value_of(x))); }

Tensor apply(ir::Value (*function)(const ir::Value&), const Tensor& x) {
  return api::like(x, function(value_of(x)));
}

/// Two operands that take a common type. Outside jit, a number is marked as the user's.
std::vector<Term> terms_of(std::string_view name, std::vector<Term> terms) {
  if ((terms[0].value && terms[1].value) || !api::numbers_are_arguments()) return terms;
  const ir::Values unified = ops::unify(name, terms);
  for (int i = 0; i < 2; ++i)
    terms[i] = terms[i].value ? unified[i] : api::filled(unified[i]->shape, unified[i]->formula);
  return terms;
}

Tensor apply(Op op, const Operand& a, const Operand& b) {
  const std::vector<Term> terms = terms_of(ir::name_of(op), {term_of(a), term_of(b)});
  return among_operands({&a, &b}, ops::binary(op, terms[0], terms[1]));
}

Tensor apply(std::string_view name, ir::Value (*function)(const Term&, const Term&),
             const Operand& a, const Operand& b) {
  const std::vector<Term> terms = terms_of(name, {term_of(a), term_of(b)});
  return among_operands({&a, &b}, function(terms[0], terms[1]));
}

Operand truth_of(const Operand& operand) {
  if (const auto* tensor = std::get_if<Tensor>(&operand.value)) return astype(*tensor, boolean);
  return ops::constant_of("logical", term_of(operand), boolean).is_true();
}

/// Integers become f64, in which their differences neither wrap nor lose much.
Operand comparable(const Operand& operand) {
  const auto* tensor = std::get_if<Tensor>(&operand.value);
  if (tensor == nullptr) return operand;
  return astype(*tensor, is_float(tensor->dtype()) ? compute_type(tensor->dtype()) : f64);
}

}  // namespace

DType result_type(DType a, DType b) { return ops::promote("result_type", a, b); }

Tensor full(const Shape& shape, const Operand& element, DType dtype, const Device& device) {
  const ir::Shape sizes = api::checked_shape("full", shape);
  if (const auto* tensor = std::get_if<Tensor>(&element.value)) {
    return broadcast_to(astype(*tensor, dtype).to(device), shape);
  }
  return api::Access::wrap(api::filled(sizes, ops::constant_of("full", term_of(element), dtype)),
                           device);
}

Tensor astype(const Tensor& x, DType dtype) {
  return api::like(x, ops::astype(value_of(x), dtype));
}

Tensor bitcast(const Tensor& x, DType dtype) {
  if (size_of(dtype) != size_of(x.dtype()) || dtype == boolean || x.dtype() == boolean) {
    refuse("bitcast: cannot read {} as {}", name_of(x.dtype()), name_of(dtype));
  }
  return api::like(x, dtype == x.dtype() ? value_of(x) : ir::bitcast(value_of(x), dtype));
}

Tensor clip(const Tensor& x, const Operand& low, const Operand& high) {
  return minimum(maximum(x, low), high);
}

Tensor where(const Tensor& condition, const Operand& if_true, const Operand& if_false) {
  const Operand test = condition;
  const std::vector<Term> choices = terms_of("where", {term_of(if_true), term_of(if_false)});
  return among_operands({&test, &if_true, &if_false},
                        ops::where(value_of(condition), choices[0], choices[1]));
}

Tensor operator-(const Tensor& x) { return apply(Op::negate, x); }
Tensor operator~(const Tensor& x) { return apply(Op::bit_not, x); }
Tensor operator+(const Operand& a, const Operand& b) { return apply(Op::add, a, b); }
Tensor operator-(const Operand& a, const Operand& b) { return apply(Op::subtract, a, b); }
Tensor operator*(const Operand& a, const Operand& b) { return apply(Op::multiply, a, b); }
Tensor operator/(const Operand& a, const Operand& b) {
  std::vector<Term> terms{term_of(a), term_of(b)};
  // A number beside integers need only fit the float type of the quotient.
  for (int i = 0; i < 2; ++i) {
    if (terms[i].value && !terms[1 - i].value)
      terms[i] = ops::astype(terms[i].value, ops::float_type(terms[i].dtype));
  }
  terms = terms_of("divide", std::move(terms));
  return among_operands({&a, &b}, terms[0] / terms[1]);
}
Tensor operator&(const Operand& a, const Operand& b) { return apply(Op::bit_and, a, b); }
Tensor operator|(const Operand& a, const Operand& b) { return apply(Op::bit_or, a, b); }
Tensor operator^(const Operand& a, const Operand& b) { return apply(Op::bit_xor, a, b); }
Tensor operator<<(const Operand& a, const Operand& b) { return apply(Op::shift_left, a, b); }
Tensor operator>>(const Operand& a, const Operand& b) { return apply(Op::shift_right, a, b); }
Tensor operator==(const Operand& a, const Operand& b) { return apply(Op::equal, a, b); }
Tensor operator!=(const Operand& a, const Operand& b) { return apply(Op::not_equal, a, b); }
Tensor operator<(const Operand& a, const Operand& b) { return apply(Op::less, a, b); }
Tensor operator<=(const Operand& a, const Operand& b) { return apply(Op::less_equal, a, b); }
Tensor operator>(const Operand& a, const Operand& b) { return apply(Op::less, b, a); }
Tensor operator>=(const Operand& a, const Operand& b) { return apply(Op::less_equal, b, a); }

Tensor logical_not(const Tensor& x) { return ~astype(x, boolean); }
Tensor logical_and(const Operand& a, const Operand& b) { return truth_of(a) & truth_of(b); }
Tensor logical_or(const Operand& a, const Operand& b) { return truth_of(a) | truth_of(b); }
Tensor logical_xor(const Operand& a, const Operand& b) { return truth_of(a) ^ truth_of(b); }

Tensor floor_divide(const Operand& a, const Operand& b) {
  return apply("floor_divide", ops::floor_divide, a, b);
}
Tensor remainder(const Operand& a, const Operand& b) {
  return apply("remainder", ops::remainder, a, b);
}
Tensor pow(const Operand& base, const Operand& exponent) {
  std::vector<Term> terms{term_of(base), term_of(exponent)};
  // An integer that a float may round must reach the operator as it is, which needs its parity.
  constexpr int64_t exact_in_any_float = 256;
  const int64_t whole = terms[1].scalar.integer;
  const bool keeps_type = is_integer(terms[1].dtype) &&
                          (terms[1].value || whole >= exact_in_any_float ||
                           whole <= -exact_in_any_float || (terms[1].dtype == u64 && whole < 0));
  const std::vector<Term> marked = terms_of("pow", terms);
  Tensor result =
      among_operands({&base, &exponent}, ops::power(marked[0], keeps_type ? terms[1] : marked[1]));
  const auto* number = std::get_if<std::int64_t>(&exponent.value);
  if (number != nullptr && *number < 0 && !is_float(result.dtype()))
    refuse("pow: an integer to the power {} is no integer; use a float for either", *number);
  return result;
}
Tensor atan2(const Operand& y, const Operand& x) { return apply(Op::atan2, y, x); }
Tensor hypot(const Operand& a, const Operand& b) { return apply("hypot", ops::hypot, a, b); }
Tensor logaddexp(const Operand& a, const Operand& b) {
  return apply("logaddexp", ops::logaddexp, a, b);
}
Tensor copysign(const Operand& magnitude, const Operand& sign) {
  return apply("copysign", ops::copysign, magnitude, sign);
}
Tensor nextafter(const Operand& from, const Operand& towards) {
  return apply("nextafter", ops::nextafter, from, towards);
}
Tensor minimum(const Operand& a, const Operand& b) { return apply(Op::minimum, a, b); }
Tensor maximum(const Operand& a, const Operand& b) { return apply(Op::maximum, a, b); }

Tensor isclose(const Operand& a, const Operand& b, const Tolerance& tolerance) {
  const Operand x = comparable(a), y = comparable(b);
  const Tensor distance = abs(x - y), scale = abs(full_like(distance, y));
  const Tensor is_near = distance <= tolerance.absolute + tolerance.relative * scale;
  const Tensor close = (x == y) | (is_near & isfinite(distance));
  return tolerance.equal_nan ? close | (isnan(full_like(distance, x)) & isnan(scale)) : close;
}

bool allclose(const Operand& a, const Operand& b, const Tolerance& tolerance) {
  return all(isclose(a, b, tolerance)).item<bool>();
}

Tensor abs(const Tensor& x) { return apply(Op::absolute, x); }
Tensor sign(const Tensor& x) { return apply(ops::sign, x); }
Tensor floor(const Tensor& x) { return apply(Op::floor, x); }
Tensor ceil(const Tensor& x) { return apply(Op::ceil, x); }
Tensor round(const Tensor& x) { return apply(Op::round, x); }
Tensor trunc(const Tensor& x) { return apply(Op::trunc, x); }
Tensor isnan(const Tensor& x) { return apply(ops::isnan, x); }
Tensor isinf(const Tensor& x) { return apply(ops::isinf, x); }
Tensor isfinite(const Tensor& x) { return ~(isnan(x) | isinf(x)); }
Tensor signbit(const Tensor& x) { return apply(ops::has_sign_bit, x); }
Tensor square(const Tensor& x) { return x * x; }
Tensor reciprocal(const Tensor& x) { return api::like(x, Term(1) / Term(value_of(x))); }
Tensor rsqrt(const Tensor& x) { return apply(ops::rsqrt, x); }
Tensor sqrt(const Tensor& x) { return apply(Op::sqrt, x); }
Tensor exp(const Tensor& x) { return apply(Op::exp, x); }
Tensor expm1(const Tensor& x) { return apply(Op::expm1, x); }
Tensor log(const Tensor& x) { return apply(Op::log, x); }
Tensor log1p(const Tensor& x) { return apply(Op::log1p, x); }
Tensor log2(const Tensor& x) { return apply(ops::log2, x); }
Tensor log10(const Tensor& x) { return apply(ops::log10, x); }
Tensor sin(const Tensor& x) { return apply(Op::sin, x); }
Tensor cos(const Tensor& x) { return apply(Op::cos, x); }
Tensor tan(const Tensor& x) { return apply(ops::tan, x); }
Tensor asin(const Tensor& x) { return apply(ops::asin, x); }
Tensor acos(const Tensor& x) { return apply(ops::acos, x); }
Tensor atan(const Tensor& x) { return apply(ops::atan, x); }
Tensor sinh(const Tensor& x) { return apply(ops::sinh, x); }
Tensor cosh(const Tensor& x) { return apply(ops::cosh, x); }
Tensor tanh(const Tensor& x) { return apply(Op::tanh, x); }
Tensor asinh(const Tensor& x) { return apply(ops::asinh, x); }
Tensor acosh(const Tensor& x) { return apply(ops::acosh, x); }
Tensor atanh(const Tensor& x) { return apply(ops::atanh, x); }
Tensor erf(const Tensor& x) { return apply(Op::erf, x); }
Tensor relu(const Tensor& x) { return apply(ops::relu, x); }
Tensor sigmoid(const Tensor& x) { return apply(ops::sigmoid, x); }
Tensor gelu(const Tensor& x) { return apply(ops::gelu, x); }
Tensor silu(const Operand& x) {
  return among_operands({&x}, ops::silu(ops::unify("silu", {term_of(x)})[0]));
}

}  // namespace frit
