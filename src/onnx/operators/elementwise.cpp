#include "onnx/operators.hpp"

namespace frit::onnx {
namespace {

template <Value (*function)(const Value&)>
Results mapped(const Call& call) {
  return function(call[0]);
}

/// Before opset 7, an attribute may line the second operand up with an inner axis of the first.
Value second_operand(const Call& call) {
  if (call.opset >= 7 || !call.flag("broadcast") || !call.has("axis")) return call[1];
  const int rank = call[0]->rank() - call.axis(0);
  return expand_dims(call[1], axis_range(call[1]->rank(), rank));
}

template <Op op>
Results paired(const Call& call) {
  return binary(op, call[0], second_operand(call));
}

template <Op op>
Results swapped(const Call& call) {
  return binary(op, second_operand(call), call[0]);
}

template <Op op>
Results combined(const Call& call) {
  return combine_all(op, call.tensors());
}

Results average(const Call& call) {
  Values operands = call.tensors();
  for (Value& operand : operands) operand = widen(operand);
  return astype(combine_all(Op::add, operands) / count(operands), call[0]->dtype);
}

Results raise(const Call& call) {
  const DType dtype = call[0]->dtype;
  const Value exponent = second_operand(call);
  if (!is_float(exponent->dtype)) {
    if (is_float(dtype) || exponent->dtype == dtype) return power(call[0], exponent);
    // A wider base wraps to the same result, which a narrower exponent would not give.
    const DType wide = exponent->dtype == u64 ? u64 : i64;
    return astype(power(astype(call[0], wide), astype(exponent, wide)), dtype);
  }
  // An integer base with a float exponent goes through f64, which holds every i32.
  const DType working = is_float(dtype) ? dtype : f64;
  const bool mixed = is_half(dtype) && exponent->dtype != dtype;
  return astype(power(astype(call[0], working), astype(exponent, mixed ? f32 : working)), dtype);
}

Results modulo(const Call& call) {
  return call.flag("fmod") ? binary(Op::fmod, call[0], call[1]) : remainder(call[0], call[1]);
}

Results shift_bits(const Call& call) {
  const bool left = call.choice("direction", {"LEFT", "RIGHT"}) == 0;
  return binary(left ? Op::shift_left : Op::shift_right, call[0], call[1]);
}

Results find_infinities(const Call& call) {
  Value found = isinf(call[0]);
  if (!call.flag("detect_negative", true)) found = found & less(0, call[0]);
  if (!call.flag("detect_positive", true)) found = found & less(call[0], 0);
  return found;
}

Results clamp(const Call& call) {
  Value result = call[0];
  if (call.has("min")) result = maximum(result, call.real("min", 0));
  if (call.has(1)) result = maximum(result, call[1]);
  if (call.has("max")) result = minimum(result, call.real("max", 0));
  if (call.has(2)) result = minimum(result, call[2]);
  return result;
}

constexpr Operator elementwise_table[] = {
    {"Abs", mapped<abs>}, {"Acos", mapped<acos>}, {"Acosh", mapped<acosh>}, {"Asin", mapped<asin>},
    {"Asinh", mapped<asinh>}, {"Atan", mapped<atan>}, {"Atanh", mapped<atanh>},
    {"BitwiseNot", mapped < operator~> }, {"Ceil", mapped<ceil>}, {"Cos", mapped<cos>},
     {"Cosh", mapped<cosh>}, {"Erf", mapped<erf>}, {"Exp", mapped<exp>}, {"Floor", mapped<floor>},
     {"IsNaN", mapped<isnan>}, {"Log", mapped<log>},
     {"Neg", [](const Call& call) -> Results { return -call[0]; }},
     {
         "Not",
         mapped < operator~> },
         {"Round", mapped<round>},
         {"Sign", mapped<sign>},
         {"Sin", mapped<sin>},
         {"Sinh", mapped<sinh>},
         {"Sqrt", mapped<sqrt>},
         {"Tan", mapped<tan>},
         {"Tanh", mapped<tanh>},
         {"Reciprocal", [](const Call& call) -> Results { return 1 / call[0]; }},
         {"Add", paired<Op::add>},
         {"Sub", paired<Op::subtract>},
         {"Mul", paired<Op::multiply>},
         {"Div", paired<Op::divide>},
         {"And", paired<Op::bit_and>},
         {"Or", paired<Op::bit_or>},
         {"Xor", paired<Op::bit_xor>},
         {"BitwiseAnd", paired<Op::bit_and>},
         {"BitwiseOr", paired<Op::bit_or>},
         {"BitwiseXor", paired<Op::bit_xor>},
         {"Equal", paired<Op::equal>},
         {"Less", paired<Op::less>},
         {"LessOrEqual", paired<Op::less_equal>},
         {"Greater", swapped<Op::less>},
         {"GreaterOrEqual", swapped<Op::less_equal>},
         {"Max", combined<Op::maximum>},
         {"Min", combined<Op::minimum>},
         {"Sum", combined<Op::add>},
         {"Mean", average},
         {"Pow", raise},
         {"Mod", modulo},
         {"BitShift", shift_bits},
         {"IsInf", find_infinities},
         {"Clip", clamp},
         {"Where", [](const Call& call) -> Results { return where(call[0], call[1], call[2]); }},
    };

}  // namespace

Operators elementwise_operators() { return elementwise_table; }

}  // namespace frit::onnx
