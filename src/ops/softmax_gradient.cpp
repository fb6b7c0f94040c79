// Step by step, these gradients would pass through the largest score, where they cancel, and
// attention's would need all its probabilities.
#include <algorithm>
#include <cmath>

#include "ops/gradient.hpp"
#include "ops/ops.hpp"
#include "ops/patterns.hpp"

namespace frit::ops {
namespace {

/// How far a search has to go from scores to the product that they come from.
constexpr int longest_score = 12;

/// Whether scores come from a contraction. Sets `is_shifted` if anything is added on the way.
bool follows_product(const Value& scores, bool& is_shifted, int depth = 0) {
  if (scores->primitive == ir::Primitive::contract) return true;
  if (scores->primitive != ir::Primitive::pointwise || depth == longest_score) return false;
  const bool hides =
      scores->op == Op::select && std::ranges::any_of(scores->inputs, [&](const Value& input) {
        return is_filled(input, ir::identity(Op::maximum, scores->dtype));
      });
  is_shifted |= !hides && scores->op != Op::cast && scores->op != Op::multiply &&
                scores->op != Op::divide && scores->op != Op::tanh;
  return std::ranges::any_of(scores->inputs, [&](const Value& input) {
    return is_float(input->dtype) && follows_product(input, is_shifted, depth + 1);
  });
}

/// The softmax once more, from its scores and a number or two for each row.
Value probabilities_of(const Softmax& softmax, bool is_shifted) {
  const auto saved = [&](const Value& spread) {
    Exprs indices = ir::axes_of(spread->shape);
    return expand_dims(ir::marked(under_views(spread, indices), ir::Mark::saved), {softmax.axis});
  };
  const Value peak = saved(softmax.peaks);
  const Value is_hidden = equal(peak, -INFINITY);
  const Value logarithm = where(is_hidden, 0, log(saved(softmax.totals)));
  const Value shift = where(is_hidden, 0, peak);
  // Beside a mask's huge number, the logarithm would be rounded away.
  return exp(is_shifted ? softmax.scores - shift - logarithm
                        : softmax.scores - (shift + logarithm));
}

/// The views and casts of `chain` above `old`, over `fresh` instead.
Value over(const Value& chain, const Value& old, const Value& fresh) {
  if (chain == old) return astype(fresh, old->dtype);
  return ir::with_inputs(chain, {over(chain->inputs[0], old, fresh)});
}

}  // namespace

std::optional<Parts> through_softmax(const Value& y, const Value& g, Recomputation& forward) {
  if (is_pointwise(y, Op::divide)) {
    if (const std::optional<Softmax> softmax = match_softmax(y)) {
      const Value kept = forward.again(y);
      return Parts{{softmax->scores, kept * (g - sum(g * kept, {softmax->axis}, true))}};
    }
  }
  if (const std::optional<Softmax> softmax = match_log_softmax(y))
    return Parts{{softmax->scores, g - exp(forward.again(y)) * sum(g, {softmax->axis}, true)}};
  return {};
}

std::optional<Parts> through_attention(const Value& y, const Value& g) {
  if (y->primitive != ir::Primitive::contract || y->axes.size() != 1) return {};
  const Exprs joint = ir::axes_of(y->inputs[0]->shape);
  Exprs indices = joint;
  const Value weights = under_views(y->inputs[0], indices);
  const std::optional<Softmax> softmax = match_softmax(weights);
  bool is_shifted = false;
  if (!softmax || softmax->zeroed == ir::Attention::Zeroed::undefined || is_fp8(weights->dtype) ||
      y->axes[0] != count(joint) - 1 || softmax->axis != weights->rank() - 1 ||
      indices.back() != joint.back() || ir::extents_of(indices) != weights->shape ||
      y->inputs[0]->primitive != ir::Primitive::view ||
      y->inputs[1]->primitive != ir::Primitive::view ||
      !follows_product(softmax->scores, is_shifted))
    return {};
  // The weights must be the same along the other axes of the result, and else in its order.
  const std::optional<Axes> features = repeating_axes(y->inputs[0]->shape, indices);
  if (!features) return {};

  const Value probabilities = probabilities_of(*softmax, is_shifted);
  const Value &left = y->inputs[0], &right = y->inputs[1];
  const Value gradient = ir::marked(g, ir::Mark::gradient);
  const Value spread = broadcast_to(expand_dims(gradient, y->axes), left->shape);
  Value slopes = through_view(*left, spread, right);
  for (Value view = left->inputs[0]; view != weights; view = view->inputs[0])
    slopes = through_view(*view, slopes);
  // The mean of a row's slopes under its probabilities, without a walk over the keys.
  Shape rows = weights->shape;
  rows.back() = 1;
  const DType wide = probabilities->dtype;
  const Value mean = ir::reshape(
      sum(astype(gradient, wide) * astype(ir::marked(y, ir::Mark::saved), wide), *features), rows);
  return Parts{
      {softmax->scores, probabilities * (astype(slopes, wide) - mean)},
      {right->inputs[0], through_view(*right, spread, over(left, weights, probabilities))}};
}

}  // namespace frit::ops
