#include <algorithm>
#include <cmath>
#include <frit/nn_ops.hpp>

#include "api/grad.hpp"
#include "api/operands.hpp"
#include "ops/fourier.hpp"
#include "ops/interpolation.hpp"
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

Tensor scan(std::string_view name, Op op, const Tensor& x, int axis, bool include_initial = false) {
  const int along = axis_of(name, x, axis);
  const ir::Value totals = ops::cumulative(op, value_of(x), along);
  return like(x, include_initial
                     ? ops::pad_axis(totals, along, 1, 0, ir::identity(op, totals->dtype))
                     : totals);
}

/// In f32 or f64.
Tensor wide_variance(std::string_view name, const Tensor& x, const Axes& axes, bool keep,
                     double correction) {
  const ir::Value source = ops::widen(value_of(x));
  const ops::Axes resolved = axes_of(name, x, axes);
  Tensor variance = like(x, ops::variance(source, resolved, keep));
  if (correction == 0) return variance;
  ir::Expr elements = 1;
  for (const int axis : resolved) elements = elements * source->shape[axis];
  const Tensor number = astype(like(x, ops::from_size(elements)), source->dtype);
  return variance * (number / maximum(number - correction, 0));
}

/// A matrix whose rows and columns run over two lists of axes.
ir::Value as_matrix(const ir::Value& source, ops::Axes rows, const ops::Axes& columns) {
  const int cut = count(rows);
  rows.insert(rows.end(), columns.begin(), columns.end());
  const ir::Value moved = ops::transpose(source, rows);
  return ops::reshape_to(moved, {ir::product(ops::part_of(moved->shape, 0, cut)),
                                 ir::product(ops::part_of(moved->shape, cut, moved->rank()))});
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

Tensor var(const Tensor& x, const Axes& axes, bool keepdims, double correction) {
  return astype(wide_variance("var", x, axes, keepdims, correction), ops::float_type(x.dtype()));
}

Tensor stddev(const Tensor& x, const Axes& axes, bool keepdims, double correction) {
  const Tensor variance = wide_variance("std", x, axes, keepdims, correction);
  // The root has no slope at 0, where the gradient is taken to be 0.
  const Tensor is_flat = variance == 0;
  return astype(where(is_flat, 0, sqrt(where(is_flat, 1, variance))), ops::float_type(x.dtype()));
}

Tensor logsumexp(const Tensor& x, const Axes& axes, bool keepdims) {
  return like(x, ops::logsumexp(value_of(x), axes_of("logsumexp", x, axes), keepdims));
}

Tensor count_nonzero(const Tensor& x, const Axes& axes, bool keepdims) {
  return reduce("count_nonzero", Op::add, summable(astype(x, boolean)), axes, keepdims);
}

Tensor argmin(const Tensor& x, std::optional<int> axis, bool keepdims) {
  return extreme_position("argmin", Op::minimum, x, axis, keepdims);
}

Tensor argmax(const Tensor& x, std::optional<int> axis, bool keepdims) {
  return extreme_position("argmax", Op::maximum, x, axis, keepdims);
}

Tensor cumsum(const Tensor& x, int axis, bool include_initial) {
  return scan("cumsum", Op::add, summable(x), axis, include_initial);
}
Tensor cumprod(const Tensor& x, int axis, bool include_initial) {
  return scan("cumprod", Op::multiply, summable(x), axis, include_initial);
}
Tensor cummin(const Tensor& x, int axis) { return scan("cummin", Op::minimum, x, axis); }
Tensor cummax(const Tensor& x, int axis) { return scan("cummax", Op::maximum, x, axis); }

Tensor diff(const Tensor& x, int axis, int times) {
  const int along = axis_of("diff", x, axis);
  if (times < 0) refuse("diff: cannot take {} differences", times);
  ir::Value rest = value_of(x);
  for (int turn = 0; turn < times && rest->shape[along].known() != 0; ++turn) {
    const ir::Expr length = ir::maximum(rest->shape[along] - 1, 0);
    rest = ops::binary(x.dtype() == boolean ? Op::not_equal : Op::subtract,
                       ops::narrow(rest, along, 1, length), ops::narrow(rest, along, 0, length));
  }
  return like(x, rest);
}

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

Tensor tensordot(const Tensor& a, const Tensor& b, int count) {
  if (count < 0 || count > std::min(a.rank(), b.rank())) {
    refuse("tensordot: {} and {} do not have {} axes to sum", ops::describe(value_of(a)),
           ops::describe(value_of(b)), count);
  }
  const ops::Axes last = ops::axis_range(-count, 0), first = ops::axis_range(0, count);
  return tensordot(a, b, {last.begin(), last.end()}, {first.begin(), first.end()});
}

Tensor tensordot(const Tensor& a, const Tensor& b, const Axes& of_a, const Axes& of_b) {
  const ir::Value left = value_of(a), right = value_of(b);
  const ops::Axes ours = ops::resolve_axes("tensordot", of_a, a.rank());
  const ops::Axes theirs = ops::resolve_axes("tensordot", of_b, b.rank());
  const auto fit = [&](int one, int other) {
    return ops::same_size(left->shape[one], right->shape[other]);
  };
  if (!std::ranges::equal(ours, theirs, fit))
    refuse("tensordot: the axes of {} and {} do not pair", ops::describe(left),
           ops::describe(right));
  ir::Shape shape;
  const auto kept = [&](const ir::Value& source, const ops::Axes& summed) {
    ops::Axes axes = ops::axis_range(0, source->rank());
    std::erase_if(axes, [&](int axis) { return std::ranges::count(summed, axis) > 0; });
    for (const int axis : axes) shape.push_back(source->shape[axis]);
    return axes;
  };
  const ir::Value rows = as_matrix(left, kept(left, ours), ours);
  const ir::Value columns = as_matrix(right, theirs, kept(right, theirs));
  return api::among({a, b}, ops::reshape_to(ops::matmul(rows, columns), shape));
}

Tensor vecdot(const Tensor& a, const Tensor& b, int axis) {
  const ir::Value left = ops::move_axis(value_of(a), axis_of("vecdot", a, axis), -1);
  const ir::Value right = ops::move_axis(value_of(b), axis_of("vecdot", b, axis), -1);
  if (!ops::same_size(left->shape.back(), right->shape.back())) {
    refuse("vecdot: {} and {} differ along axis {}", ops::describe(value_of(a)),
           ops::describe(value_of(b)), axis);
  }
  return api::among({a, b}, ops::einsum("...i,...i->...", {left, right}));
}

Tensor rfft(const Tensor& x, std::optional<std::int64_t> length, int axis) {
  const int along = axis_of("rfft", x, axis), last = x.rank() - 1;
  const int64_t points = length ? *length : sizes_of(x)[along].value();
  if (points < 1 || points > ops::longest_transform)
    refuse("rfft: the length {} is not in 1 to {}", points, ops::longest_transform);
  const ir::Value signal = ops::move_axis(ops::astype(value_of(x), f64), along, last);
  const ir::Value fitted = ops::pad_axis(signal, last, 0, points - signal->shape[last]);
  const ir::Value spectrum =
      ops::fourier(ops::expand_dims(fitted, {last + 1}), points / 2 + 1, false);
  return like(x, ops::astype(ops::move_axis(spectrum, last, along), ops::float_type(x.dtype())));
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

Tensor one_hot(const Tensor& labels, const Size& classes, DType dtype) {
  const ir::Value all = ops::iota(api::checked_sizes("one_hot", {classes}));
  const ir::Value chosen =
      ops::checked("one_hot: label", value_of(labels), all, 0, ops::Counting::position);
  const ir::Value column = ops::expand_dims(ops::astype(chosen, i64), {labels.rank()});
  return like(labels, ops::astype(ops::equal(column, all), dtype));
}

Tensor interpolate(const Tensor& x, const Sizes& sizes, Interpolation mode, bool align_corners) {
  const ir::Shape wanted = api::checked_sizes("interpolate", sizes);
  const bool is_nearest = mode == Interpolation::nearest;
  ir::Value image = value_of(x);
  if (wanted.empty() || count(wanted) != image->rank() - 2) {
    refuse("interpolate: needs a size for each axis after the channels of {}, but got {}",
           ops::describe(image), ir::to_string(wanted));
  }
  if (is_nearest && align_corners) refuse("interpolate: align_corners is not for nearest");
  if (!is_nearest) image = ops::widen(image);
  for (int axis = image->rank() - 1; axis >= 2; --axis) {
    const ir::Expr& size = wanted[axis - 2];
    if (!ops::Tracing::expect(ir::less(0, image->shape[axis]) & ir::less(0, size))) {
      refuse("interpolate: cannot resize {} to {}, since one is empty", ops::describe(value_of(x)),
             ir::to_string(wanted));
    }
    image = is_nearest ? ops::resample_nearest(image, axis, size)
                       : ops::resample_smooth(image, axis, size, mode == Interpolation::cubic,
                                              align_corners);
  }
  return like(x, is_nearest ? image : ops::astype(image, ops::float_type(x.dtype())));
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
