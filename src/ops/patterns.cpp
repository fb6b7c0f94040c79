#include "ops/patterns.hpp"

namespace frit::ops {
namespace {

using ir::Op;

/// Whether `node` at `indices` is `source` reduced with `op` along one axis, at the same place.
bool reduces_row(const ir::Value& node, const ir::Exprs& indices, Op op, const ir::Value& source) {
  if (node->primitive != ir::Primitive::reduce || node->op != op || node->inputs[0] != source ||
      node->axes.size() != 1)
    return false;
  ir::Exprs kept = ir::axes_of(source->shape);
  kept.erase(kept.begin() + node->axes[0]);
  return indices == kept;
}

/// The axis, if `spread` is `source` reduced with `op` along one axis and broadcast back, or the
/// logarithm of that.
std::optional<int> reduced_axis(const ir::Value& spread, Op op, const ir::Value& source,
                                bool is_logarithm = false) {
  ir::Exprs indices = ir::axes_of(spread->shape);
  ir::Value node = under_views(spread, indices);
  if (is_logarithm) node = under_views(node->inputs[0], indices);
  return reduces_row(node, indices, op, source) ? std::optional(node->axes[0]) : std::nullopt;
}

/// Matches exp(scores - peaks), whose sums, or their logarithms, are `totals`.
std::optional<Softmax> match_exponential(const ir::Value& exponential, const ir::Value& totals,
                                         bool is_logarithm) {
  if (!is_pointwise(exponential, Op::exp) || !is_pointwise(exponential->inputs[0], Op::subtract))
    return std::nullopt;
  const ir::Values& sides = exponential->inputs[0]->inputs;
  const std::optional<int> axis = reduced_axis(totals, Op::add, exponential, is_logarithm);
  if (!axis || axis != reduced_axis(sides[1], Op::maximum, sides[0])) return std::nullopt;
  return Softmax{sides[0], sides[1], totals, *axis};
}

}  // namespace

ir::Value without_casts(ir::Value node) {
  while (is_pointwise(node, Op::cast) && is_float(node->dtype) && is_float(node->inputs[0]->dtype))
    node = node->inputs[0];
  return node;
}

ir::Value under_views(ir::Value node, ir::Exprs& indices) {
  for (; node->primitive == ir::Primitive::view && node->view.valid.is_true();
       node = node->inputs[0])
    indices = ir::substitute(node->view.indices, ir::bind(ir::axes_of(node->shape), indices));
  return node;
}

bool is_filled(const ir::Value& spread, const ir::Expr& element) {
  ir::Exprs indices = ir::axes_of(spread->shape);
  const ir::Value node = under_views(spread, indices);
  return node->primitive == ir::Primitive::formula && node->formula == element;
}

std::optional<Softmax> match_softmax(const ir::Value& node) {
  using Zeroed = ir::Attention::Zeroed;
  Zeroed zeroed = Zeroed::none;
  ir::Value quotient = without_casts(node);
  ir::Value largest;
  if (is_pointwise(quotient, Op::select) &&
      is_filled(quotient->inputs[1], ir::number(quotient->dtype, 0))) {
    const ir::Value test = quotient->inputs[0];
    const ir::Value probabilities = quotient->inputs[2];
    if (is_pointwise(test, Op::equal) &&
        is_filled(test->inputs[1], ir::identity(Op::maximum, test->inputs[1]->dtype))) {
      largest = test->inputs[0];
    } else if (!is_pointwise(test, Op::not_equal) ||
               test->inputs != ir::Values{probabilities, probabilities}) {
      return std::nullopt;
    }
    zeroed = largest ? Zeroed::masked : Zeroed::undefined;
    quotient = without_casts(probabilities);
  }
  if (!is_pointwise(quotient, Op::divide)) return std::nullopt;
  std::optional<Softmax> softmax =
      match_exponential(quotient->inputs[0], quotient->inputs[1], false);
  if (!softmax) return std::nullopt;
  if (largest && softmax->axis != reduced_axis(largest, Op::maximum, softmax->scores))
    return std::nullopt;
  softmax->zeroed = zeroed;
  return softmax;
}

std::optional<Softmax> match_log_softmax(const ir::Value& node) {
  if (!is_pointwise(node, Op::subtract)) return std::nullopt;
  ir::Exprs indices = ir::axes_of(node->shape);
  const ir::Value logarithm = under_views(node->inputs[1], indices);
  if (!is_pointwise(logarithm, Op::log)) return std::nullopt;
  const ir::Value total = under_views(logarithm->inputs[0], indices);
  if (total->primitive != ir::Primitive::reduce ||
      total->inputs[0]->inputs != ir::Values{node->inputs[0]})
    return std::nullopt;
  return match_exponential(total->inputs[0], node->inputs[1], true);
}

}  // namespace frit::ops
