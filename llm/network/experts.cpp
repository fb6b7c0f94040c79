#include "network/experts.hpp"

#include <frit/nn_ops.hpp>

namespace frit::llm {
namespace {

/// Takes each group of [groups, rows, features] through one expert.
Tensor through_experts(Pass& pass, const Tensor& rows, const Tensor& experts) {
  const std::int64_t width = pass.config().width, hidden = pass.config().expert_hidden;
  const auto times = [&](const Tensor& x, const std::string& name, std::int64_t outputs,
                         std::int64_t inputs) {
    const Tensor all =
        pass.weight(name + ".weight", {pass.config().experts, outputs, inputs}, pass.operands());
    const Tensor chosen = take(all, experts, 0, IndexMode::fill);
    return astype(matmul(astype(x, all.dtype()), transpose(chosen, {0, 2, 1})), f32);
  };
  Tensor gate, up;
  if (pass.has("ffn_gate_up_exps")) {
    const Tensor both = times(rows, "ffn_gate_up_exps", 2 * hidden, width);
    gate = slice(both, 2, 0, hidden);
    up = slice(both, 2, hidden);
  } else {
    gate = times(rows, "ffn_gate_exps", hidden, width);
    up = times(rows, "ffn_up_exps", hidden, width);
  }
  const Tensor gated = pass.with_margins("ffn_down_exps", silu(gate) * up);
  return times(gated, "ffn_down_exps", width, sizes_of(gated).back().value());
}

/// Each choice of [tokens, choices] by itself.
Tensor one_by_one(Pass& pass, const Tensor& rows, const Tensor& experts) {
  const Sizes sizes = sizes_of(experts);
  const Size width = pass.config().width, choices = sizes[0] * sizes[1];
  const Sizes each{sizes[0], sizes[1], width};
  const Tensor repeated = reshape(broadcast_to(expand_dims(rows, 1), each), {choices, 1, width});
  return reshape(through_experts(pass, repeated, reshape(experts, Sizes{choices})), each);
}

/// The same, but the tokens that chose one expert go through it in groups, which share the work of
/// reading and decoding its weights. Each expert's last group is padded.
Tensor in_groups(Pass& pass, const Tensor& rows, const Tensor& experts) {
  constexpr std::int64_t group = 16;
  const Sizes sizes = sizes_of(experts);
  const Device device = rows.device();
  const std::int64_t all = pass.config().experts;
  const Size groups = (sizes[0] * sizes[1] + all * (group - 1)) / group;
  const Tensor chose = astype(any(expand_dims(experts, 2) == arange(all, i64, device), {1}), f32);
  const Tensor needed = ceil(sum(chose, {0}) / group), ends = cumsum(needed, 0);
  const Tensor places = astype(
      take_along_axis((ends - needed) * group + cumsum(chose, 0) - 1, experts, 1, IndexMode::fill),
      i32);
  const Tensor tokens = put_at(arange(groups * group, i32, device) * 0, {places},
                               expand_dims(arange(sizes[0], i32, device), 1),
                               Combine::replace_distinct, IndexMode::fill);
  const Tensor owners = sum(ends <= expand_dims(arange(groups, f32, device), 1), {1});
  const Tensor results = through_experts(
      pass, reshape(take(rows, tokens, 0, IndexMode::fill), {groups, group, pass.config().width}),
      owners);
  return take(reshape(results, {groups * group, pass.config().width}), places, 0, IndexMode::fill);
}

}  // namespace

Tensor mixture_of_experts(Pass& pass, const Tensor& x) {
  const Config& config = pass.config();
  const Sizes sizes = sizes_of(x);
  const Size tokens = sizes[0] * sizes[1];
  const Tensor rows = reshape(x, {tokens, config.width});
  auto [shares, experts] =
      topk(softmax(pass.linear("ffn_gate_inp", rows, config.experts)), config.chosen_experts);
  if (config.normalizes_experts) shares = shares / sum(shares, {-1}, true);
  constexpr std::int64_t fewest_per_expert = 6;
  const bool groups = pass.is_quantised("ffn_down_exps") &&
                      tokens * config.chosen_experts >= fewest_per_expert * config.experts;
  const Tensor results = (groups ? in_groups : one_by_one)(pass, rows, experts);
  return pass.joined(reshape(sum(results * expand_dims(shares, 2), {1}), sizes));
}

}  // namespace frit::llm
