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
  return times(silu(gate) * up, "ffn_down_exps", width, hidden);
}

}  // namespace

Tensor mixture_of_experts(Pass& pass, const Tensor& x) {
  const Config& config = pass.config();
  const Sizes sizes = sizes_of(x);
  const Size tokens = sizes[0] * sizes[1], choices = tokens * config.chosen_experts;
  const Tensor rows = reshape(x, {tokens, 1, config.width});
  auto [shares, experts] =
      topk(softmax(pass.linear("ffn_gate_inp", rows, config.experts)), config.chosen_experts);
  if (config.normalizes_experts) shares = shares / sum(shares, {-1}, true);
  const Sizes each{tokens, config.chosen_experts, config.width};
  const Tensor results =
      through_experts(pass, reshape(broadcast_to(rows, each), {choices, 1, config.width}),
                      reshape(experts, Sizes{choices}));
  return reshape(sum(reshape(results, each) * transpose(shares, {0, 2, 1}), {1}), sizes);
}

}  // namespace frit::llm
