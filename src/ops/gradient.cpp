#include "ops/gradient.hpp"

#include <algorithm>
#include <limits>
#include <numbers>
#include <unordered_map>
#include <unordered_set>

#include "ir/traverse.hpp"
#include "ops/control_gradient.hpp"
#include "ops/fourier.hpp"
#include "ops/ops.hpp"
#include "ops/scatter.hpp"
#include "support/error.hpp"

namespace frit::ops {
namespace {

using ir::Primitive;

Value zeros_like(const Value& value) { return full(value->shape, value->dtype, 0); }

/// Two tensors share the gradient at a tie. A constant takes it all, so relu has none at 0. A NaN
/// never loses, as it does not in the result.
Value through_extremum(Op op, const Value& y, Value own, const Value& other, const Value& g) {
  const bool is_clamp = uniform_element(other).has_value();
  // The result tells the same, and is more likely to be kept anyway.
  if (is_clamp) own = y;
  const auto [low, high] = op == Op::maximum ? std::pair(own, other) : std::pair(other, own);
  if (is_clamp) return where(less_equal(low, high), 0, g);
  return where(less(low, high), 0, where(equal(own, other), g * 0.5, g));
}

/// Where the elements of `x` are the extremes that were taken of them.
Value attains(const Value& x, const Value& extremes) { return equal(x, extremes) | isnan(x); }

/// Null where the result is constant between its jumps.
Value through_pointwise(const Value& node, int input, const Value& g, Recomputation& forward) {
  const Value y = forward.again(node), a = forward.again(node->inputs[0]),
              b = forward.again(node->inputs.back());
  const bool is_first = input == 0;
  switch (node->op) {
    case Op::cast: return ir::cast(g, a->dtype);
    case Op::negate: return -g;
    case Op::absolute: return g * sign(a);
    case Op::sqrt: return g * 0.5 / y;
    // In a saturated sigmoid the exponential overflows and counts for nothing.
    case Op::exp: return g * where(equal(g, 0) & isinf(y), 0, y);
    case Op::expm1: return g * exp(a);
    case Op::log: return g / a;
    case Op::log1p: return g / (a + 1);
    case Op::sin: return g * cos(a);
    case Op::cos: return -g * sin(a);
    case Op::tanh: return g * (1 - y * y);
    case Op::erf: return g * (2 * std::numbers::inv_sqrtpi) * exp(-a * a);
    case Op::add: return g;
    case Op::subtract: return is_first ? g : -g;
    case Op::multiply: return g * (is_first ? b : a);
    case Op::divide: return is_first ? g / b : -g * y / b;
    case Op::fmod: return is_first ? g : -g * round((a - y) / b);
    case Op::power:
      if (is_first) return g * b * binary(Op::power, a, where(equal(b, 0) & equal(a, 0), 1, b) - 1);
      return g * y * log(where(equal(a, 0) & less_equal(0, b), 1, a));
    case Op::atan2:
      return g * (is_first ? b : -a) / where(equal(a, 0) & equal(b, 0), 1, a * a + b * b);
    case Op::minimum:
    case Op::maximum: return through_extremum(node->op, y, is_first ? a : b, is_first ? b : a, g);
    case Op::select: return input == 1 ? where(a, g, 0) : where(a, 0, g);
    case Op::fma: return input == 2 ? g : g * forward.again(node->inputs[1 - input]);
    default: FRIT_ASSERT(node->op >= Op::floor && node->op <= Op::trunc); return nullptr;
  }
}

/// Over the shape that `node` reduces.
Value spread(const Value& node, const Value& value) {
  return broadcast_to(expand_dims(value, node->axes), node->inputs[0]->shape);
}

/// A product, as its factors that are not zero, the number of those that are, and their sum.
/// Keeping the zeros as numbers, and not only as tests, keeps the second derivative right.
struct Factors {
  Value product, zeros, zero_sum;
};

Factors factors_of(const Value& x) {
  const Value is_zero = equal(x, 0);
  return {where(is_zero, 1, x), astype(is_zero, compute_type(x->dtype)), where(is_zero, x, 0)};
}

/// The product of all the factors but one, with no division by zero.
Value without(const Factors& all, const Factors& own) {
  const Value zeros = all.zeros - own.zeros;
  return all.product / own.product *
         where(equal(zeros, 0), 1, where(equal(zeros, 1), all.zero_sum - own.zero_sum, 0));
}

/// Only a pool takes the maximum of windows, which are filled with what never wins.
bool is_pool(const Value& y) {
  const Value& x = y->inputs[0];
  return (y->op == Op::maximum || y->op == Op::minimum) && x->primitive == Primitive::view &&
         x->rank() > x->inputs[0]->rank() && x->view.fill == ir::identity(y->op, x->dtype);
}

/// The gradient by a pool's source. It goes to the first element that wins in each window.
Value through_first_winners(const Value& y, const Value& g) {
  const Value wins = attains(y->inputs[0], spread(y, y));
  const Exprs axes = ir::axes_of(wins->shape);
  Expr tap = 0;
  for (const int axis : y->axes) tap = tap * wins->shape[axis] + axes[axis];
  const Value taps = ir::formula(wins->shape, ir::cast(tap, i32));
  const Value candidates = where(wins, taps, std::numeric_limits<std::int32_t>::max());
  const DType type = tap->high <= std::numeric_limits<std::uint8_t>::max() ? u8 : i32;
  const Value winners = astype(reduction(Op::minimum, candidates, y->axes), type);
  return through_pool(*y->inputs[0], astype(taps, type),
                      spread(y, ir::marked(winners, ir::Mark::saved)), spread(y, g));
}

Value through_reduction(const Value& y, const Value& g) {
  const Value& x = y->inputs[0];
  if (y->op == Op::add) return spread(y, g);
  if (y->op == Op::multiply) {
    const Factors own = factors_of(x);
    return without({spread(y, g * reduction(Op::multiply, own.product, y->axes)),
                    spread(y, sum(own.zeros, y->axes)), spread(y, sum(own.zero_sum, y->axes))},
                   own);
  }
  const Value wins = attains(x, spread(y, y));
  const Value winners = sum(astype(wins, compute_type(x->dtype)), y->axes);
  return where(wins, spread(y, astype(g / winners, x->dtype)), 0);
}

Value through_scan(const Value& y, const Value& g) {
  const Value& x = y->inputs[0];
  const int axis = y->axes[0];
  const auto from_end = [&](const Value& terms) {
    return flip(cumulative(Op::add, flip(terms, axis), axis), axis);
  };
  if (y->op == Op::add) return from_end(g);
  if (y->op != Op::multiply) {
    const Value sources =
        cumulative(Op::maximum, where(attains(x, y), iota(x->shape, axis), 0), axis);
    return put_along_axis(zeros_like(x), sources, g, axis, Op::add);
  }
  const Value is_zero = equal(x, 0);
  const Value zeros = cumulative(Op::add, astype(is_zero, i64), axis);
  const auto without_zeros = [&](int leading) {
    const Value factors = where(is_zero & less_equal(zeros, leading), 1, x);
    return from_end(g * cumulative(Op::multiply, factors, axis));
  };
  // The gradient at the second zero is 0, but has a slope along the first.
  const Value first = cumulative(Op::add, where(is_zero & equal(zeros, 1), x, 0), axis);
  return where(is_zero & less_equal(zeros, 2),
               where(equal(zeros, 1), without_zeros(1), first * without_zeros(2)),
               from_end(g * y) / where(is_zero, 1, x));
}

Value through_scatter(const Value& y, int input, const Value& g) {
  const Value &base = y->inputs[0], &updates = y->inputs[1];
  const Values indices(y->inputs.begin() + 2, y->inputs.end());
  const auto gathered = [&](const Value& source) { return ir::gather(source, indices); };
  if (y->op == Op::add) return input == 0 ? g : gathered(g);
  if (y->op == Op::multiply) {
    const Factors old = factors_of(base), added = factors_of(updates);
    const Factors all{g * ir::scatter(old.product, added.product, indices, Op::multiply, y->unique),
                      ir::scatter(old.zeros, added.zeros, indices, Op::add, y->unique),
                      ir::scatter(old.zero_sum, added.zero_sum, indices, Op::add, y->unique)};
    if (input == 0) return without(all, old);
    return without({gathered(all.product), gathered(all.zeros), gathered(all.zero_sum)}, added);
  }
  if (y->op != Op::constant) {
    const Value base_wins = astype(attains(base, y), y->dtype),
                update_wins = astype(attains(updates, gathered(y)), y->dtype);
    const Value share = g / ops::scatter(base_wins, update_wins, indices, Op::add, y->unique);
    return input == 0 ? base_wins * share : update_wins * gathered(share);
  }
  if (input == 0) return ir::scatter(g, zeros_like(updates), indices, Op::constant, y->unique);
  if (y->unique) return gathered(g);
  // Of several updates to one place, the last stays.
  const Value turns =
      ir::formula(updates->shape, ir::flatten(ir::axes_of(updates->shape), updates->shape));
  return where(equal(gathered(ir::scatter(full(y->shape, i64, 0), turns, indices)), turns),
               gathered(g), 0);
}

/// The gradient by one input of a node, or by the source of that input.
std::pair<Value, Value> pull_back(const Value& y, int input, const Value& g,
                                  Recomputation& forward) {
  const Value& x = y->inputs[input];
  switch (y->primitive) {
    case Primitive::pointwise: return {x, through_pointwise(y, input, g, forward)};
    case Primitive::view: return {x, through_view(*y, g)};
    case Primitive::reduce:
      if (is_pool(y)) return {x->inputs[0], through_first_winners(y, g)};
      return {x, through_reduction(y, g)};
    case Primitive::scan: return {x, through_scan(y, g)};
    case Primitive::fourier: return {x, through_transform(*y, g)};
    case Primitive::scatter: return {x, through_scatter(y, input, g)};
    case Primitive::gather:
      return {x, ops::scatter(zeros_like(x), g, {y->inputs.begin() + 1, y->inputs.end()}, Op::add)};
    case Primitive::concat: {
      Expr start = 0;
      for (int part = 0; part < input; ++part) start = start + y->inputs[part]->shape[y->axes[0]];
      return {x, narrow(g, y->axes[0], start, x->shape[y->axes[0]])};
    }
    case Primitive::contract:
      if (x->primitive != Primitive::view) return {x, spread(y, g) * y->inputs[1 - input]};
      return {x->inputs[0], through_view(*x, spread(y, g), y->inputs[1 - input])};
    default: refuse("grad: the kernel '{}' has no gradient", x->foreign ? x->foreign->name : "");
  }
}

/// Whether the gradient by one operand of a node is summed over a broadcast. It is then better
/// stored once than with each of its products.
bool feeds_a_sum(const ir::Node& node, const std::unordered_set<Value>& varying) {
  return node.primitive == Primitive::pointwise &&
         std::ranges::any_of(node.inputs, [&](const Value& input) {
           return input->primitive == Primitive::view && !input->view.inverse &&
                  varying.contains(input);
         });
}

}  // namespace

Values gradients(const Value& result, const Values& parameters) {
  return gradients({result}, {full(result->shape, result->dtype, 1)}, parameters);
}

void add_varying(const Values& order, std::unordered_set<Value>& varying) {
  for (const Value& node : order) {
    const bool is_smooth =
        !has_elements(*node) || (is_float(node->dtype) && node->op != Op::bitcast);
    if (is_smooth && std::ranges::any_of(
                         node->inputs, [&](const Value& input) { return varying.contains(input); }))
      varying.insert(node);
  }
}

Values gradients(const Values& results, const Values& seeds, const Values& parameters) {
  const Values order = ir::topological_order(results);
  std::unordered_set<Value> varying(parameters.begin(), parameters.end());
  add_varying(order, varying);
  std::unordered_map<Value, Value> found;
  const auto add = [&](const Value& source, const Value& part) {
    if (!part) return;
    const Value total = found.contains(source) ? found.at(source) + part : part;
    found[source] = is_fp8(source->dtype) ? astype(total, source->dtype) : total;
  };
  for (int r = 0; r < count(results); ++r)
    add(results[r], seeds[r] ? ir::marked(seeds[r], ir::Mark::gradient) : nullptr);
  Recomputation forward(order);
  std::unordered_map<Value, std::map<int, Value>> by_output;  // of each loop and branch
  for (auto node = order.rbegin(); node != order.rend(); ++node) {
    const Values& inputs = (*node)->inputs;
    if (by_output.contains(*node)) {
      std::vector<bool> wanted;
      for (const Value& input : inputs)
        wanted.push_back(varying.contains(input) && is_float(input->dtype));
      const Values parts = through_control(*node, by_output.at(*node), wanted);
      for (int input = 0; input < count(inputs); ++input) add(inputs[input], parts[input]);
    }
    if (!found.contains(*node) || !varying.contains(*node)) continue;
    if ((*node)->primitive == Primitive::result) {
      if (varying.contains(inputs[0])) by_output[inputs[0]][(*node)->axes[0]] = found.at(*node);
      continue;
    }
    const Value y = ir::mark_of(**node) == ir::Mark::none ? forward.twin(*node) : *node;
    Value g = found.at(*node);
    std::optional<Parts> parts = through_attention(y, g);
    if (!parts) parts = through_softmax(y, g, forward);
    if (!parts) {
      parts.emplace();
      if (y->primitive == Primitive::contract || feeds_a_sum(**node, varying))
        g = ir::marked(g, ir::Mark::gradient);
      for (int input = 0; input < count(inputs); ++input) {
        if (varying.contains(inputs[input])) parts->push_back(pull_back(y, input, g, forward));
      }
    }
    for (const auto& [source, part] : *parts) add(forward.original(source), part);
  }
  Values all;
  for (const Value& parameter : parameters)
    all.push_back(found.contains(parameter) ? found.at(parameter) : zeros_like(parameter));
  return all;
}

}  // namespace frit::ops
