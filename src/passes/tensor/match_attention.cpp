#include <algorithm>

#include "ir/element.hpp"
#include "ops/patterns.hpp"
#include "passes/tensor/fusion_state.hpp"

namespace frit::passes {
namespace {

using ir::Expr;
using ir::Exprs;
using ir::Op;
using ir::Primitive;
using ir::Value;

/// A node that a contraction's kernel computes, as a part of another kernel.
struct InlinedProduct {
  Expr query, key;  ///< the key is the operand that depends on `keys`
  Exprs depth;
  Expr value;  ///< a function of the sum, which is value 0
};

std::optional<InlinedProduct> inline_product(FusionState& state, const Value& node,
                                             const Exprs& indices, const Expr& keys,
                                             int first_axis) {
  const std::optional<Membership>& member = state[node].member;
  if (!member || member->group->kernel.pattern != ir::Pattern::contraction) return {};
  const ir::Kernel& kernel = member->group->kernel;
  if (first_axis + count(kernel.inner) >= ir::max_axes / 2) return {};
  const Exprs depth = ir::axes_of(ir::extents_of(kernel.inner), first_axis);
  ir::Bindings bindings = ir::bind(
      kernel.outer, ir::substitute(member->outer, ir::bind(ir::axes_of(node->shape), indices)));
  bindings.merge(ir::bind(kernel.inner, depth));
  InlinedProduct product{ir::substitute(kernel.left(), bindings),
                         ir::substitute(kernel.right(), bindings), depth,
                         ir::substitute(member->value, bindings)};
  if (ir::depends_on(product.query, keys)) std::swap(product.query, product.key);
  if (ir::depends_on(product.query, keys) || product.query->dtype != product.value->dtype)
    return {};
  return product;
}

/// A value that is zero for the unused slots of a cache need not load them.
Expr without_idle_loads(const Expr& value) {
  if (value->op != Op::select || (value->args[0]->uses & ir::uses_load) != 0) return value;
  return select(value->args[0], ir::guard_loads(value->args[1], value->args[0]), value->args[2]);
}

ir::Attention attention_of(const InlinedProduct& scores, const Expr& value, const Expr& keys) {
  return {.depth = scores.depth,
          .query = scores.query,
          .key = scores.key,
          .product = ir::value(0, value->dtype),
          .score = scores.value,
          .value = without_idle_loads(value),
          .result = ir::value(1, value->dtype),
          .end = keys->extent};
}

/// From now on, a result for each row of the softmax, and the views that spread it, come from the
/// attention kernel. So a backward pass needs no stored scores.
void take_over(FusionState& state, Group& group, const Value& node, const Exprs& row,
               const Expr& value) {
  Lowered& lowered = state[node];
  lowered.member.reset();
  lowered.narrow = false;
  if (node->primitive == Primitive::reduce)
    return group.kernel.stores.push_back({state.add_temporary(node, group.place), row, value});
  take_over(state, group, node->inputs[0], row, value);
  lowered.element = state.read(node->inputs[0], node->view.indices);
  lowered.ready = group.place;
  lowered.stored = false;
}

bool match_forward(FusionState& state, const Value& operand, const Exprs& indices,
                   const Expr& value, int first_axis, Group& group) {
  ir::Kernel& kernel = group.kernel;
  const Expr& keys = kernel.inner[0];
  const std::optional<ops::Softmax> softmax = ops::match_softmax(operand);
  if (!softmax || indices[softmax->axis] != keys || operand->shape[softmax->axis] != keys->extent)
    return false;
  const Exprs row = pick(indices, {softmax->axis}, false);
  const std::optional<InlinedProduct> scores =
      inline_product(state, softmax->scores, indices, keys, first_axis);
  if ((ir::axis_mask(row) & keys->uses) != 0 || !scores || scores->value->dtype != value->dtype)
    return false;
  ir::Attention& attention = kernel.attention.emplace(attention_of(*scores, value, keys));
  attention.zeroed = softmax->zeroed;
  if (const auto& member = state[softmax->scores].member)
    kernel.origins = member->group->kernel.origins;
  if (operand->origin) kernel.origins.push_back(*operand->origin);
  const bool is_whole = ir::extents_of(row) == pick(operand->shape, {softmax->axis}, false) &&
                        real_axes(row) == ir::collect(row, Op::axis);
  if (is_whole && state.has_backward_pass) {
    take_over(state, group, softmax->peaks, row, attention.peak());
    take_over(state, group, softmax->totals, row, attention.total());
  }
  return true;
}

/// Finds the weights of ir::Attention's gradients, and writes them over the products.
class GradientMatcher {
 public:
  GradientMatcher(FusionState& state, const Expr& value, const Expr& keys, int first_axis)
      : state_(state), value_(value), keys_(keys), first_axis_(first_axis) {}

  std::optional<ir::Attention> match(const Value& weights, const Exprs& indices) {
    if (!find_exponential(weights, indices, 0)) return {};
    attention_.weight = expand(weights, indices, 0);
    attention_.zeroed = ir::Attention::Zeroed::masked;
    if (attention_.weight->dtype != value_->dtype) return {};
    return attention_;
  }

 private:
  static constexpr int deepest = 16;

  static Exprs source_indices(const Value& view, const Exprs& indices) {
    return ir::substitute(view->view.indices, ir::bind(ir::axes_of(view->shape), indices));
  }

  /// Whether something at these indices differs for each pair of a query and a key.
  [[nodiscard]] bool is_per_pair(const Exprs& indices) const {
    const std::uint64_t axes = ir::axis_mask(indices);
    return (axes & keys_->uses) != 0 && (axes & ~value_->uses) != 0;
  }

  /// Looks among the factors of a node.
  bool find_exponential(const Value& node, const Exprs& indices, int depth) {
    if (depth == deepest || !is_float(node->dtype) || !is_per_pair(indices)) return false;
    const auto is_in = [&](int input) {
      return find_exponential(node->inputs[input], indices, depth + 1);
    };
    if (node->primitive == Primitive::view) {
      return node->view.valid.is_true() &&
             find_exponential(node->inputs[0], source_indices(node, indices), depth + 1);
    }
    if (node->primitive != Primitive::pointwise) return false;
    switch (node->op) {
      case Op::cast: return is_in(0);
      case Op::multiply: return is_in(0) || is_in(1);
      case Op::divide: return is_leaf(state_[node->inputs[1]].element->op) && is_in(0);
      case Op::select:
        return (ops::is_filled(node->inputs[2], ir::number(node->dtype, 0)) && is_in(1)) ||
               (ops::is_filled(node->inputs[1], ir::number(node->dtype, 0)) && is_in(2));
      case Op::exp:
        exponential_ = node;
        place_ = indices;
        return find_score(node->inputs[0]);
      default: return false;
    }
  }

  /// The scores of the forward pass, less saved values.
  bool find_score(const Value& node) {
    if (!ops::is_pointwise(node, Op::subtract) || !state_[node->inputs[1]].is_saved) return false;
    if (!find_score(node->inputs[0])) {
      const auto product = inline_product(state_, node->inputs[0], place_, keys_, first_axis_);
      if (!product || product->value->dtype != value_->dtype) return false;
      attention_ = attention_of(*product, value_, keys_);
    }
    attention_.score = attention_.score - cast(state_.read(node->inputs[1], place_), value_->dtype);
    return true;
  }

  Expr expand(const Value& node, const Exprs& indices, int depth) {
    if (node == exponential_ && indices == place_) return attention_.exponential();
    if (depth == deepest || !is_float(node->dtype) || !is_per_pair(indices))
      return state_.read(node, indices);
    if (node->primitive == Primitive::contract) {
      if (const Expr sum = product_for(node, indices)) return sum;
    }
    if (node->primitive == Primitive::view && node->view.valid.is_true())
      return expand(node->inputs[0], source_indices(node, indices), depth + 1);
    if (node->primitive != Primitive::pointwise) return state_.read(node, indices);
    return ir::element_of(*node, state_.compute(node->dtype),
                          [&](int input, const Exprs& /*same*/) {
                            return expand(node->inputs[input], indices, depth + 1);
                          });
  }

  /// The first product or the second, if the node can be that; else null.
  Expr product_for(const Value& node, const Exprs& indices) {
    const auto first = inline_product(state_, node, indices, keys_, first_axis_);
    if (first && first->query == attention_.query && first->key == attention_.key)
      return attention_.product;
    const auto second =
        inline_product(state_, node, indices, keys_, first_axis_ + count(attention_.depth));
    if (!second || second->value->dtype != value_->dtype) return {};
    if (!attention_.slope) attention_.slope = {second->depth, second->query, second->key};
    const auto& slope = attention_.slope;
    return slope && slope->query == second->query && slope->key == second->key
               ? attention_.slope_product()
               : Expr();
  }

  FusionState& state_;
  Expr value_, keys_;
  int first_axis_;
  Value exponential_;
  Exprs place_;  ///< of the exponential
  ir::Attention attention_;
};

}  // namespace

bool match_attention(FusionState& state, const Value& weights, const Value& values,
                     const Exprs& joint, Group& group) {
  ir::Kernel& kernel = group.kernel;
  if (kernel.inner.size() != 1) return false;
  Exprs indices = joint;
  const Value operand = ops::under_views(weights, indices);
  if (operand->primitive != Primitive::pointwise) return false;
  const Expr value = state.read(values, joint);
  if (!match_forward(state, operand, indices, value, count(joint), group) &&
      state.has_backward_pass)
    kernel.attention =
        GradientMatcher(state, value, kernel.inner[0], count(joint)).match(operand, indices);
  if (!kernel.attention) return false;
  kernel.pattern = ir::Pattern::attention;
  // An operand is rounded to that type anyway.
  Expr& weight = kernel.attention->weight;
  if (weight && weight->op == Op::cast && weight->args[0]->op == Op::cast &&
      weight->args[0]->dtype == kernel.operand_type &&
      weight->args[0]->args[0]->dtype == weight->dtype)
    weight = Expr(weight->args[0]->args[0]);
  return true;
}

}  // namespace frit::passes
