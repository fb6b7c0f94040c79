#include <algorithm>
#include <cmath>
#include <frit/nn_ops.hpp>

#include "api/grad.hpp"
#include "api/operands.hpp"
#include "ops/tracing.hpp"
#include "support/error.hpp"

// The public operations that combine elements: reductions, scans, sorts, products and layers.
namespace frit {
namespace {

using api::axis_of;
using api::like;
using api::value_of;
using ir::Op;

ops::Axes axes_of(std::string_view name, const Tensor& x, const Axes& axes) {
  return axes.empty() ? ops::axis_range(0, x.rank()) : ops::resolve_axes(name, axes, x.rank());
}

/// In the type that sums and products have.
Tensor summable(const Tensor& x) {
  return is_float(x.dtype()) ? x : astype(x, is_unsigned(x.dtype()) ? u64 : i64);
}

Tensor reduce(std::string_view name, Op op, const Tensor& x, const Axes& axes, bool keep) {
  const ops::Axes resolved = axes_of(name, x, axes);
  for (const int axis : resolved) {
    if ((op == Op::minimum || op == Op::maximum) &&
        !ops::Tracing::expect(ir::less(0, api::Access::expr(sizes_of(x)[axis])))) {
      refuse("{}: axis {} of {} is empty", name, axis, ops::describe(value_of(x)));
    }
  }
  return like(x, ops::reduction(op, value_of(x), resolved, keep));
}

Tensor extreme_position(std::string_view name, Op op, const Tensor& x, std::optional<int> axis,
                        bool keep) {
  if (axis) return like(x, ops::arg_extreme(op, value_of(x), axis_of(name, x, *axis), keep));
  return reshape(extreme_position(name, op, reshape(x, {-1}), 0, false),
                 Shape(keep ? x.rank() : 0, 1));
}

Tensor scan(std::string_view name, Op op, const Tensor& x, int axis) {
  return like(x, ops::cumulative(op, value_of(x), axis_of(name, x, axis)));
}

ops::Window window_of(const ConvOptions& options) {
  const ir::Exprs padding = ir::to_shape(options.padding);
  return {{}, options.strides, options.dilations, padding, padding};
}

ops::Window window_of(const Shape& kernel, const PoolOptions& options) {
  const ir::Exprs padding = ir::to_shape(options.padding);
  return {ir::to_shape(kernel),
          options.strides.empty() ? kernel : options.strides,
          {},
          padding,
          padding,
          options.ceil_mode};
}

/// The keys [..., rows, keys] that each query sees, under a mask.
ir::Value seen_keys(const ir::Value& scores, const AttentionOptions& options) {
  const ir::Value chosen = ops::chosen_by(value_of(*options.mask));
  if (options.causal) return ops::binary(Op::bit_and, chosen, ops::causal_mask(scores, 0));
  return ops::expand_dims(chosen, ops::axis_range(0, std::max(2 - chosen->rank(), 0)));
}

/// Keys or values with each head repeated for its group of the queries' heads, if they have fewer.
ir::Value for_each_head(const ir::Value& shared, const ir::Value& queries) {
  if (shared->rank() < 3 || queries->rank() < 3) return shared;
  const int axis = shared->rank() - 3;
  const ir::Expr &groups = shared->shape[axis], &heads = queries->shape.end()[-3];
  if (!groups.known() || !heads.known() || groups->low < 2 || heads->low < 2 || groups == heads)
    return shared;
  if (heads->low % groups->low != 0) {
    refuse("attention: the heads of the query {} are not a multiple of those of {}",
           ops::describe(queries), ops::describe(shared));
  }
  // As a broadcast, so that the gradient is a sum over each group.
  ir::Shape spread = shared->shape, joined = shared->shape;
  spread.insert(spread.begin() + axis + 1, heads / groups);
  joined[axis] = heads;
  return ops::reshape_to(ops::broadcast_to(ops::expand_dims(shared, {axis + 1}), spread), joined);
}

}  // namespace

Tensor sum(const Tensor& x, const Axes& axes, bool keepdims) {
  return reduce("sum", Op::add, summable(x), axes, keepdims);
}

Tensor prod(const Tensor& x, const Axes& axes, bool keepdims) {
  return reduce("prod", Op::multiply, summable(x), axes, keepdims);
}

Tensor min(const Tensor& x, const Axes& axes, bool keepdims) {
  return reduce("min", Op::minimum, x, axes, keepdims);
}

Tensor max(const Tensor& x, const Axes& axes, bool keepdims) {
  return reduce("max", Op::maximum, x, axes, keepdims);
}

Tensor any(const Tensor& x, const Axes& axes, bool keepdims) {
  return reduce("any", Op::bit_or, astype(x, boolean), axes, keepdims);
}

Tensor all(const Tensor& x, const Axes& axes, bool keepdims) {
  return reduce("all", Op::bit_and, astype(x, boolean), axes, keepdims);
}

Tensor mean(const Tensor& x, const Axes& axes, bool keepdims) {
  return like(x, ops::mean(value_of(x), axes_of("mean", x, axes), keepdims));
}

Tensor var(const Tensor& x, const Axes& axes, bool keepdims) {
  return like(x, ops::variance(value_of(x), axes_of("var", x, axes), keepdims));
}

Tensor argmin(const Tensor& x, std::optional<int> axis, bool keepdims) {
  return extreme_position("argmin", Op::minimum, x, axis, keepdims);
}

Tensor argmax(const Tensor& x, std::optional<int> axis, bool keepdims) {
  return extreme_position("argmax", Op::maximum, x, axis, keepdims);
}

Tensor cumsum(const Tensor& x, int axis) { return scan("cumsum", Op::add, summable(x), axis); }
Tensor cumprod(const Tensor& x, int axis) {
  return scan("cumprod", Op::multiply, summable(x), axis);
}
Tensor cummin(const Tensor& x, int axis) { return scan("cummin", Op::minimum, x, axis); }
Tensor cummax(const Tensor& x, int axis) { return scan("cummax", Op::maximum, x, axis); }

Tensor argsort(const Tensor& x, int axis, bool descending) {
  return like(x, ops::argsort(value_of(x), axis_of("argsort", x, axis), descending));
}

Tensor sort(const Tensor& x, int axis, bool descending) {
  return take_along_axis(x, argsort(x, axis_of("sort", x, axis), descending), axis,
                         IndexMode::fill);
}

TopK topk(const Tensor& x, std::int64_t k, int axis, bool largest) {
  const ops::Selection chosen = ops::top_k(value_of(x), k, axis_of("topk", x, axis), largest);
  return {like(x, chosen.values), like(x, chosen.indices)};
}

Tensor matmul(const Tensor& a, const Tensor& b) {
  return api::among({a, b}, ops::matmul(value_of(a), value_of(b)));
}

Tensor einsum(std::string_view equation, const std::vector<Tensor>& operands) {
  return api::among(operands, ops::einsum(equation, api::values_of(operands)));
}

Tensor softmax(const Tensor& x, int axis) {
  return like(x, ops::softmax(value_of(x), {axis_of("softmax", x, axis)}));
}

Tensor log_softmax(const Tensor& x, int axis) {
  return like(x, ops::log_softmax(value_of(x), {axis_of("log_softmax", x, axis)}));
}

Tensor layer_norm(const Tensor& x, double epsilon) {
  return like(
      x, ops::layer_norm(value_of(x), {axis_of("layer_norm", x, -1)}, nullptr, nullptr, epsilon));
}

Tensor conv(const Tensor& x, const Tensor& weights, const ConvOptions& options) {
  return api::among({x, weights},
                    ops::conv(value_of(x), value_of(weights), window_of(options), options.groups));
}

Tensor conv_transpose(const Tensor& x, const Tensor& weights, const ConvOptions& options) {
  return api::among({x, weights}, ops::conv_transpose(value_of(x), value_of(weights),
                                                      window_of(options), options.groups));
}

Tensor max_pool(const Tensor& x, const Shape& kernel, const PoolOptions& options) {
  return like(x, ops::max_pool(value_of(x), window_of(kernel, options)));
}

Tensor avg_pool(const Tensor& x, const Shape& kernel, const PoolOptions& options) {
  return like(x, ops::average_pool(value_of(x), window_of(kernel, options), false));
}

Tensor attention(const Tensor& query, const Tensor& key, const Tensor& value,
                 const AttentionOptions& options) {
  if (options.mask && is_integer(options.mask->dtype())) {
    refuse("attention: the mask {} must be bools that choose keys, or floats to add; use astype",
           ops::describe(value_of(*options.mask)));
  }
  const ir::Value scale = options.scale ? ops::full({}, f64, *options.scale) : nullptr;
  ir::Value queries = value_of(query);
  ir::Value keys = for_each_head(value_of(key), queries);
  ir::Value values = for_each_head(value_of(value), queries);
  ir::Value scores = ops::attention_scores(queries, keys, scale);
  if (options.mask) {
    ops::broadcast_to(value_of(*options.mask), scores->shape);  // refuses one that does not fit
    const ir::Value seen = seen_keys(scores, options);
    queries =
        ops::where(ops::reduction(Op::bit_or, seen, {seen->rank() - 1}, true), queries, false);
    keys = ops::without_hidden_keys(keys, seen);
    values = ops::without_hidden_keys(values, seen);
  } else if (options.causal) {
    keys = ops::without_later_keys(keys, scores->shape.end()[-2]);
    values = ops::without_later_keys(values, scores->shape.end()[-2]);
  }
  // The mask replaces the scores of idle queries and keys, but their gradient of 0 is multiplied by
  // them. Without a gradient, the zeros would only cost a copy of a cache.
  if (api::is_differentiating()) scores = ops::attention_scores(queries, keys, scale);
  if (options.mask) {
    const ir::Value mask = value_of(*options.mask);
    scores = ops::mask_scores(scores, mask);
    // A choice, unlike a sum, keeps the NaNs of a row that is wholly masked out of the gradient.
    if (is_float(mask->dtype)) scores = ops::mask_scores(scores, ops::chosen_by(mask));
  }
  if (options.causal) scores = ops::mask_scores(scores, ops::causal_mask(scores, 0));
  const ir::Value weights = ops::attention_weights(scores, options.mask.has_value());
  return api::among({query, key, value, options.mask.value_or(query)},
                    ops::matmul(ops::astype(weights, ops::float_type(value.dtype())), values));
}

}  // namespace frit
