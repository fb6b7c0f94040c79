#include "onnx/operators.hpp"

namespace frit::onnx {
namespace {

using Activation = Value (*)(const Value& x, const Call& call);

/// Computes in f32 or f64 and rounds once.
template <Activation function>
Results activated(const Call& call) {
  return astype(function(widen(call[0]), call), call[0]->dtype);
}

Value elu(const Value& x, const Call& call) {
  return where(less(x, 0), expm1(x) * call.real("alpha", 1), x);
}

Value celu(const Value& x, const Call& call) {
  const double alpha = call.real("alpha", 1);
  return where(less(x, 0), expm1(x / alpha) * alpha, x);
}

Value selu(const Value& x, const Call& call) {
  return where(less(x, 0), expm1(x) * call.real("alpha", 1.6732632423543772), x) *
         call.real("gamma", 1.0507009873554805);
}

Value leaky_relu(const Value& x, const Call& call) {
  return where(less(x, 0), x * call.real("alpha", 0.01), x);
}

Value thresholded_relu(const Value& x, const Call& call) {
  return where(less(call.real("alpha", 1), x), x, 0);
}

Value hard_sigmoid(const Value& x, const Call& call) {
  return clip(x * call.real("alpha", 0.2) + call.real("beta", 0.5), 0, 1);
}

Value hard_swish(const Value& x, const Call&) { return x * clip(x * (1.0 / 6) + 0.5, 0, 1); }
Value softsign(const Value& x, const Call&) { return x / (1 + abs(x)); }
Value mish(const Value& x, const Call&) { return x * tanh(softplus(x)); }
Value swish(const Value& x, const Call& call) { return x * sigmoid(x * call.real("alpha", 1)); }

Value quick_gelu(const Value& x, const Call& call) {
  return x * sigmoid(x * call.real("alpha", 1.702));
}

Value biased(const Value& x, const Call& call) { return affine(x, nullptr, call.optional(1)); }
Value fast_gelu(const Value& x, const Call& call) { return gelu_tanh(biased(x, call)); }

Value chosen_gelu(const Value& x, const Call& call) {
  return call.choice("approximate", {"none", "tanh"}) == 0 ? gelu(biased(x, call)) : gelu_tanh(x);
}

Value shrink(const Value& x, const Call& call) {
  const double bias = call.real("bias", 0);
  const double limit = call.real("lambd", 0.5);
  return where(less(x, -limit), x + bias, where(less(limit, x), x - bias, 0));
}

Value binarize(const Value& x, const Call& call) { return less(call.real("threshold", 0), x); }

Results parametric_relu(const Call& call) {
  const bool per_channel = call.opset < 7 && call[1]->rank() == 1 && call[0]->rank() > 1;
  const Value slope = per_channel ? along(call[1], 1, call[0]->rank()) : call[1];
  return where(less(call[0], 0), affine(call[0], slope, nullptr), call[0]);
}

/// Before opset 13, the softmax family works on all the axes from `axis` on.
Axes softmax_axes(const Call& call) {
  if (call.opset >= 13) return {call.axis(-1)};
  return axis_range(call.axis(call[0]->rank() > 1 ? 1 : 0), call[0]->rank());
}

Results hardmax(const Call& call) {
  const Axes axes = softmax_axes(call);
  const Shape& shape = call[0]->shape;
  if (ir::product(shape).known() == 0) return call[0];
  const Shape merged{ir::product(part_of(shape, 0, axes.front())),
                     ir::product(part_of(shape, axes.front(), axes.back() + 1)),
                     ir::product(part_of(shape, axes.back() + 1, count(shape)))};
  const Value best = arg_extreme(Op::maximum, reshape_to(call[0], merged), 1, true);
  return reshape_to(astype(equal(iota(merged, 1), best), call[0]->dtype), shape);
}

constexpr Operator activation_table[] = {
    {"Relu", [](const Call& call) -> Results { return relu(call[0]); }},
    {"Sigmoid", [](const Call& call) -> Results { return sigmoid(call[0]); }},
    {"Softplus", [](const Call& call) -> Results { return softplus(call[0]); }},
    {"Elu", activated<elu>},
    {"Celu", activated<celu>},
    {"Selu", activated<selu>},
    {"LeakyRelu", activated<leaky_relu>},
    {"ThresholdedRelu", activated<thresholded_relu>},
    {"HardSigmoid", activated<hard_sigmoid>},
    {"HardSwish", activated<hard_swish>},
    {"Softsign", activated<softsign>},
    {"Mish", activated<mish>},
    {"Swish", activated<swish>},
    {"Gelu", activated<chosen_gelu>},
    {"Shrink", activated<shrink>},
    {"PRelu", parametric_relu},
    {"Softmax", [](const Call& call) -> Results { return softmax(call[0], softmax_axes(call)); }},
    {"LogSoftmax",
     [](const Call& call) -> Results { return log_softmax(call[0], softmax_axes(call)); }},
    {"Hardmax", hardmax},
    {"ai.onnx.ml.Binarizer", activated<binarize>},
    {"com.microsoft.Gelu", activated<chosen_gelu>},
    {"com.microsoft.BiasGelu", activated<chosen_gelu>},
    {"com.microsoft.FastGelu", activated<fast_gelu>},
    {"com.microsoft.QuickGelu", activated<quick_gelu>},
};

}  // namespace

Operators activation_operators() { return activation_table; }

}  // namespace frit::onnx
