#include "onnx/operators.hpp"

namespace frit::onnx {
namespace {

double epsilon_of(const Call& call, double fallback = 1e-5) {
  return call.real("epsilon", fallback);
}

/// An input with a number per channel, ready to broadcast against the first input.
Value per_channel(const Call& call, int input) {
  check_rank("input 0", call[0], 2, max_rank);
  const Value wide = widen(call[input]);
  return expand_dims(wide, axis_range(wide->rank(), call[0]->rank() - 1));
}

Results batch_norm(const Call& call) {
  const Value x = widen(call[0]);
  const Value scale = per_channel(call, 1);
  const Value shift = per_channel(call, 2);
  if (!call.flag("training_mode")) {
    const Value factor = scale / sqrt(per_channel(call, 4) + epsilon_of(call));
    return astype(affine(x, factor, shift - per_channel(call, 3) * factor), call[0]->dtype);
  }
  Axes axes = axis_range(0, x->rank());
  axes.erase(axes.begin() + 1);
  const double momentum = call.real("momentum", 0.9);
  const auto updated = [&](int input, const Value& measured) {
    return astype(call[input] * momentum + measured * (1 - momentum), call[input]->dtype);
  };
  return Values{layer_norm(call[0], axes, scale, shift, epsilon_of(call)),
                updated(3, mean(x, axes)), updated(4, variance(x, axes))};
}

Results instance_norm(const Call& call) {
  return layer_norm(call[0], axis_range(2, call[0]->rank()), per_channel(call, 1),
                    per_channel(call, 2), epsilon_of(call));
}

Results group_norm(const Call& call) {
  check_rank("input 0", call[0], 2, max_rank - 1);
  const Shape& shape = call[0]->shape;
  const int64_t groups = bounded("num_groups", call.integer("num_groups"), 1);
  const Value grouped = reshape_to(
      call[0], joined({shape[0], groups, shape[1] / groups}, part_of(shape, 2, count(shape))));
  const int rank = grouped->rank();
  // Before opset 21 there is one scale and shift per group, not per channel.
  const auto parameter = [&](int input) {
    return expand_dims(reshape_to(call[input], {groups, -1}), axis_range(2, rank - 1));
  };
  return reshape_to(
      layer_norm(grouped, axis_range(2, rank), parameter(1), parameter(2), epsilon_of(call)),
      shape);
}

template <bool centre>
Results trailing_norm(const Call& call) {
  const Normalized norm =
      normalize(call[0], axis_range(call.axis(-1), call[0]->rank()), epsilon_of(call), centre);
  const DType dtype = centre ? call[0]->dtype : call[1]->dtype;
  Values outputs{astype(affine(norm.result, call[1], call.optional(2)), dtype)};
  const DType statistics = storage_type(call.element("stash_type", Element::float32));
  if (centre) outputs.push_back(astype(norm.mean, statistics));
  outputs.push_back(astype(norm.inverse_deviation, statistics));
  return outputs;
}

/// A residual sum and then a layer norm, whose fourth output is the sum.
template <bool centre>
Results skip_norm(const Call& call) {
  check_rank("input 0", call[0], 1, max_rank);
  const Value total = affine(call[0] + call[1], nullptr, call.optional(centre ? 4 : 3));
  const Normalized norm = normalize(total, {total->rank() - 1}, epsilon_of(call, 1e-12), centre);
  const Value result = affine(norm.result, call[2], centre ? call.optional(3) : nullptr);
  return Values{astype(result, total->dtype),
                centre ? norm.mean : full(norm.inverse_deviation->shape, f32, 0),
                norm.inverse_deviation, total};
}

Results embed_norm(const Call& call) {
  const Shape& tokens = call(0, 2)->shape;
  const Value positions = call.has(8) ? call[8] : iota({tokens[1]});
  Value total = rows_of(call, "token", call(2, 2), call[0]) +
                rows_of(call, "position", call(3, 2), positions);
  if (call.has(1) && call.has(4)) total = total + rows_of(call, "segment", call(4, 2), call[1]);
  const Value lengths =
      call.has(7) ? sum(astype(not_equal(call(7, 2), 0), i32), {1}) : full({tokens[0]}, i32, 0);
  return Values{layer_norm(total, {total->rank() - 1}, call[5], call[6], epsilon_of(call, 1e-12)),
                lengths, total};
}

Results lp_norm(const Call& call) {
  const Value x = widen(call[0]);
  const Axes axes{call.axis(-1)};
  const bool squared = bounded("p", call.integer("p", 2), 1, 2) == 2;
  const Value norm = squared ? sqrt(sum(x * x, axes, true)) : sum(abs(x), axes, true);
  return astype(where(equal(norm, 0), 0, x / norm), call[0]->dtype);
}

Results standardize(const Call& call) {
  const Axes axes = resolve_axes(
      "input 0", call.has("axes") ? call.integers("axes") : Integers{0, 2, 3}, call[0]->rank());
  const Value x = widen(call[0]);
  constexpr double epsilon = 1e-9;
  return astype((x - mean(x, axes, true)) / (sqrt(variance(x, axes, true)) + epsilon),
                call[0]->dtype);
}

Results local_response_norm(const Call& call) {
  check_rank("input 0", call[0], 2, max_rank);
  const int64_t size = bounded("size", call.integer("size"), 1);
  const Value x = widen(call[0]);
  const Value squares = reshape_to(x * x, {x->shape[0], 1, x->shape[1], -1});
  const Window window{.kernel = {size, 1}, .before = {(size - 1) / 2, 0}, .after = {size / 2, 0}};
  const Value level = reshape_to(average_pool(squares, window, true), x->shape);
  return astype(
      x / power(level * call.real("alpha", 1e-4) + call.real("bias", 1), call.real("beta", 0.75)),
      call[0]->dtype);
}

constexpr Operator normalization_table[] = {
    {"BatchNormalization", batch_norm},
    {"InstanceNormalization", instance_norm},
    {"GroupNormalization", group_norm},
    {"LayerNormalization", trailing_norm<true>},
    {"RMSNormalization", trailing_norm<false>},
    {"SimplifiedLayerNormalization", trailing_norm<false>},
    {"LpNormalization", lp_norm},
    {"MeanVarianceNormalization", standardize},
    {"LRN", local_response_norm},
    {"com.microsoft.SkipLayerNormalization", skip_norm<true>},
    {"com.microsoft.SkipSimplifiedLayerNormalization", skip_norm<false>},
    {"com.microsoft.EmbedLayerNormalization", embed_norm},
};

}  // namespace

Operators normalization_operators() { return normalization_table; }

}  // namespace frit::onnx
