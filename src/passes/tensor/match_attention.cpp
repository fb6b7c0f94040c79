#include "passes/tensor/fusion_state.hpp"

namespace frit::passes {
namespace {

using ir::Expr;
using ir::Exprs;
using ir::Op;
using ir::Primitive;
using ir::Value;

struct Softmax {
  Value scores;
  int axis = 0;
  ir::Attention::Zeroed zeroed = ir::Attention::Zeroed::none;
};

bool is(const Value& node, Op op) {
  return node->primitive == Primitive::pointwise && node->op == op;
}

Value without_casts(Value node) {
  while (is(node, Op::cast) && is_float(node->dtype) && is_float(node->inputs[0]->dtype))
    node = node->inputs[0];
  return node;
}

/// What the views that end in `node` read, with `indices` moved to its coordinates.
Value under_views(Value node, Exprs& indices) {
  for (; node->primitive == Primitive::view && node->view.valid.is_true(); node = node->inputs[0]) {
    indices = ir::substitute(node->view.indices, ir::bind(ir::axes_of(node->shape), indices));
  }
  return node;
}

/// The axis, if `spread` is `source` reduced with `op` along one axis and broadcast back.
std::optional<int> reduced_axis(const Value& spread, Op op, const Value& source) {
  Exprs kept = ir::axes_of(spread->shape);
  Exprs indices = kept;
  const Value node = under_views(spread, indices);
  if (node->primitive != Primitive::reduce || node->op != op || node->inputs[0] != source ||
      node->axes.size() != 1)
    return std::nullopt;
  kept.erase(kept.begin() + node->axes[0]);
  return indices == kept ? std::optional(node->axes[0]) : std::nullopt;
}

bool is_filled(const Value& spread, const Expr& element) {
  Exprs indices = ir::axes_of(spread->shape);
  const Value node = under_views(spread, indices);
  return node->primitive == Primitive::formula && node->formula == element;
}

std::optional<Softmax> match_softmax(const Value& node) {
  using Zeroed = ir::Attention::Zeroed;
  Softmax softmax;
  Value quotient = without_casts(node);
  Value largest;
  if (is(quotient, Op::select) && is_filled(quotient->inputs[1], ir::number(quotient->dtype, 0))) {
    const Value test = quotient->inputs[0];
    const Value probabilities = quotient->inputs[2];
    if (is(test, Op::equal) &&
        is_filled(test->inputs[1], ir::identity(Op::maximum, test->inputs[1]->dtype))) {
      largest = test->inputs[0];
    } else if (!is(test, Op::not_equal) ||
               test->inputs != ir::Values{probabilities, probabilities}) {
      return std::nullopt;
    }
    softmax.zeroed = largest ? Zeroed::masked : Zeroed::undefined;
    quotient = without_casts(probabilities);
  }
  if (!is(quotient, Op::divide) || !is(quotient->inputs[0], Op::exp)) return std::nullopt;
  const Value& exponential = quotient->inputs[0];
  const Value& difference = exponential->inputs[0];
  if (!is(difference, Op::subtract)) return std::nullopt;
  softmax.scores = difference->inputs[0];
  const std::optional<int> axis = reduced_axis(quotient->inputs[1], Op::add, exponential);
  if (!axis || axis != reduced_axis(difference->inputs[1], Op::maximum, softmax.scores))
    return std::nullopt;
  if (largest && axis != reduced_axis(largest, Op::maximum, softmax.scores)) return std::nullopt;
  softmax.axis = *axis;
  return softmax;
}

/// A value that is zero for the unused slots of a cache need not load them.
Expr without_idle_loads(const Expr& value) {
  if (value->op != Op::select || (value->args[0]->uses & ir::uses_load) != 0) return value;
  return select(value->args[0], ir::guard_loads(value->args[1], value->args[0]), value->args[2]);
}

}  // namespace

bool match_attention(FusionState& state, const Value& weights, const Value& values,
                     const Exprs& joint, ir::Kernel& kernel) {
  if (kernel.inner.size() != 1) return false;
  const Expr& keys = kernel.inner[0];
  Exprs indices = joint;
  const Value operand = under_views(weights, indices);
  const std::optional<Softmax> softmax = match_softmax(operand);
  if (!softmax || indices[softmax->axis] != keys || operand->shape[softmax->axis] != keys->extent)
    return false;
  if ((ir::axis_mask(pick(indices, {softmax->axis}, false)) & keys->uses) != 0) return false;
  const std::optional<Membership>& scores = state[softmax->scores].member;
  if (!scores || scores->group->kernel.pattern != ir::Pattern::contraction) return false;

  const ir::Kernel& first = scores->group->kernel;
  ir::Attention attention{.depth = ir::axes_of(ir::extents_of(first.inner), count(joint)),
                          .zeroed = softmax->zeroed,
                          .end = keys->extent};
  ir::Bindings bindings = ir::bind(
      first.outer, ir::substitute(scores->outer, ir::bind(ir::axes_of(operand->shape), indices)));
  bindings.merge(ir::bind(first.inner, attention.depth));
  attention.query = ir::substitute(first.left(), bindings);
  attention.key = ir::substitute(first.right(), bindings);
  if (ir::depends_on(attention.query, keys)) std::swap(attention.query, attention.key);
  attention.product = first.reductions[0].result;
  attention.score = ir::substitute(scores->value, bindings);
  attention.value = without_idle_loads(state.read(values, joint));
  const DType dtype = attention.value->dtype;
  attention.result = ir::value(1, dtype);
  if (ir::depends_on(attention.query, keys) || attention.score->dtype != dtype ||
      attention.query->dtype != dtype)
    return false;
  kernel.pattern = ir::Pattern::attention;
  kernel.attention = attention;
  kernel.origins = first.origins;
  if (operand->origin) kernel.origins.push_back(*operand->origin);
  return true;
}

}  // namespace frit::passes
