#include <algorithm>
#include <utility>

#include "api/numbers.hpp"
#include "api/operands.hpp"
#include "api/parts.hpp"
#include "ops/tracing.hpp"
#include "runtime/trace.hpp"
#include "support/error.hpp"

// The public operations that view, cut and join tensors.
namespace frit {
namespace {

using api::as_view;
using api::axis_of;
using api::like;
using api::part_of;
using api::value_of;
using api::view_of;

Tensor triangle(std::string_view name, const Tensor& x, int64_t k, bool lower) {
  const ir::Value source = value_of(x);
  if (source->rank() < 2) refuse("{}: needs matrices, but got {}", name, ops::describe(source));
  const ir::Shape plane = ops::part_of(source->shape, source->rank() - 2, source->rank());
  const Tensor diagonals = like(x, ops::iota(plane, 1)) - like(x, ops::iota(plane, 0));
  return where(lower ? diagonals <= k : diagonals >= k, x, zeros_like(x));
}

}  // namespace

Tensor reshape(const Tensor& x, const Shape& shape) { return reshape(x, api::closed(shape)); }

Tensor detail::reshape(const Tensor& x, const Sizes& shape) {
  return view_of(x, ops::reshape_to(value_of(x), api::exprs_of(shape)));
}

Tensor transpose(const Tensor& x, const Axes& order) {
  ops::Axes reversed = ops::axis_range(0, x.rank());
  std::ranges::reverse(reversed);
  return view_of(x, ops::transpose(value_of(x), order.empty() ? reversed
                                                              : ops::resolve_axes(
                                                                    "transpose", order, x.rank())));
}

Tensor flatten(const Tensor& x) {
  const ir::Value source = value_of(x);
  return view_of(x, ops::reshape_to(source, {ir::product(source->shape)}));
}

Tensor swapaxes(const Tensor& x, int one, int other) {
  ops::Axes order = ops::axis_range(0, x.rank());
  std::swap(order[axis_of("swapaxes", x, one)], order[axis_of("swapaxes", x, other)]);
  return view_of(x, ops::transpose(value_of(x), order));
}

Tensor moveaxis(const Tensor& x, const Axes& sources, const Axes& destinations) {
  const ops::Axes from = ops::resolve_axes("moveaxis", sources, x.rank());
  const ops::Axes to = ops::resolve_axes("moveaxis", destinations, x.rank());
  if (from.size() != to.size())
    refuse("moveaxis: {} sources and {} destinations differ in number", from.size(), to.size());
  ops::Axes order(x.rank(), -1);
  for (int moved = 0; moved < count(from); ++moved) order[to[moved]] = from[moved];
  for (int axis = 0; axis < count(order); ++axis) {
    if (std::ranges::count(from, axis) == 0) *std::ranges::find(order, -1) = axis;
  }
  return view_of(x, ops::transpose(value_of(x), order));
}

Tensor matrix_transpose(const Tensor& x) {
  if (x.rank() < 2)
    refuse("matrix_transpose: needs matrices, but got {}", ops::describe(value_of(x)));
  return swapaxes(x, -1, -2);
}

Sizes broadcast_shapes(const Sizes& a, const Sizes& b) {
  constexpr std::string_view name = "broadcast_shapes";
  Sizes joint;
  for (const ir::Expr& size :
       ops::broadcast_shapes(name, api::checked_sizes(name, a), api::checked_sizes(name, b)))
    joint.push_back(api::Access::wrap(size));
  return joint;
}

std::vector<Tensor> broadcast_arrays(const std::vector<Tensor>& tensors) {
  Sizes joint;
  for (const Tensor& x : tensors) joint = broadcast_shapes(joint, sizes_of(x));
  std::vector<Tensor> spread;
  for (const Tensor& x : tensors) spread.push_back(broadcast_to(x, joint));
  return spread;
}

Tensor broadcast_to(const Tensor& x, const Shape& shape) {
  return broadcast_to(x, api::closed(shape));
}

Tensor detail::broadcast_to(const Tensor& x, const Sizes& shape) {
  return view_of(x, ops::broadcast_to(value_of(x), api::checked_sizes("broadcast_to", shape)));
}

Tensor expand_dims(const Tensor& x, int axis) {
  return view_of(
      x, ops::expand_dims(value_of(x), {ops::resolve_axis("expand_dims", axis, x.rank() + 1)}));
}

Tensor squeeze(const Tensor& x, int axis) {
  return view_of(x, ops::squeeze(value_of(x), {axis_of("squeeze", x, axis)}));
}

Tensor slice(const Tensor& x, int axis, std::optional<std::int64_t> start,
             std::optional<std::int64_t> stop, std::int64_t step) {
  return detail::slice(x, axis, start, stop, step);
}

Tensor detail::slice(const Tensor& x, int axis, const std::optional<Size>& start,
                     const std::optional<Size>& stop, std::int64_t step) {
  const int64_t far = step > 0 ? ops::max_elements + 1 : -ops::max_elements - 1;
  const auto pick = [&](const ir::Value& source) {
    const int along = axis_of("slice", x, axis);
    ir::Value part = ops::slice(source, along, api::Access::expr(start.value_or(-far)),
                                api::Access::expr(stop.value_or(far)), step);
    // A loop over the rows of a tensor needs one kernel. A gather would compute all of a lazy one.
    const bool is_row = source->primitive == ir::Primitive::input &&
                        part->primitive == ir::Primitive::view && part->shape[along].known() == 1;
    if (!is_row || runtime::Trace::current() != nullptr) return part;
    return ops::take(source, api::filled({1}, part->view.indices[along]), along);
  };
  return as_view(part_of(x, x.device(), pick), x);
}

Tensor flip(const Tensor& x, int axis) {
  return view_of(x, ops::flip(value_of(x), axis_of("flip", x, axis)));
}

Tensor roll(const Tensor& x, std::int64_t shift, int axis) {
  const int rolled = axis_of("roll", x, axis);
  Shape before(x.rank(), 0), after(x.rank(), 0);
  const Size size = sizes_of(x)[rolled];
  if (size.is_open() && shift > -ops::max_elements && shift < ops::max_elements) {
    before[rolled] = size == 0 ? 0 : shift;
  } else {
    before[rolled] = size == 0 ? 0 : floor_mod(shift, size.value());
  }
  after[rolled] = -before[rolled];
  return pad(x, before, after, PadMode::wrap);
}

Tensor tile(const Tensor& x, const Shape& repeats) {
  const int rank = std::max(x.rank(), count(repeats));
  return like(x,
              ops::tile(ops::expand_dims(value_of(x), ops::axis_range(0, rank - x.rank())),
                        ops::joined(ir::Exprs(rank - count(repeats), 1), ir::to_shape(repeats))));
}

Tensor repeat(const Tensor& x, const Size& times, int axis) {
  // As a broadcast, so that the gradient is a sum over each run.
  const int along = axis_of("repeat", x, axis);
  const ir::Value source = value_of(x);
  ir::Shape spread = source->shape, joined = source->shape;
  spread.insert(spread.begin() + along + 1, api::checked_sizes("repeat", {times})[0]);
  ops::check_shape("repeat", spread);
  joined[along] = joined[along] * spread[along + 1];
  return like(
      x, ops::reshape_to(ops::broadcast_to(ops::expand_dims(source, {along + 1}), spread), joined));
}

std::vector<Tensor> split(const Tensor& x, std::int64_t parts, int axis) {
  const Size size = sizes_of(x)[axis_of("split", x, axis)];
  if (parts < 1 || size % parts != 0)
    refuse("split: {} equal parts do not make the size {}", parts, size.value());
  Sizes cuts;
  for (int64_t part = 1; part < parts; ++part) cuts.push_back(size / parts * part);
  return split_at(x, cuts, axis);
}

std::vector<Tensor> split_at(const Tensor& x, const Sizes& positions, int axis) {
  const int along = axis_of("split", x, axis);
  std::vector<Tensor> parts;
  Size start = 0;
  for (const Size& stop : positions)
    parts.push_back(slice(x, along, std::exchange(start, stop), stop));
  parts.push_back(slice(x, along, start));
  return parts;
}

std::vector<Tensor> unstack(const Tensor& x, int axis) {
  const int along = axis_of("unstack", x, axis);
  std::vector<Tensor> parts;
  for (int64_t part = 0, size = sizes_of(x)[along].value(); part < size; ++part)
    parts.push_back(squeeze(slice(x, along, part, part + 1), along));
  return parts;
}

Tensor tril(const Tensor& x, std::int64_t k) { return triangle("tril", x, k, true); }
Tensor triu(const Tensor& x, std::int64_t k) { return triangle("triu", x, k, false); }

Tensor concatenate(const std::vector<Tensor>& parts, int axis) {
  return api::among(parts, ops::concatenate(api::values_of(parts), axis));
}

Tensor stack(const std::vector<Tensor>& parts, int axis) {
  return api::among(parts, ops::stack(api::values_of(parts), axis));
}

Tensor pad(const Tensor& x, const Shape& before, const Shape& after, PadMode mode, double fill) {
  return like(x, ops::pad(value_of(x), ir::to_shape(before), ir::to_shape(after),
                          static_cast<ops::Border>(mode), ir::number(x.dtype(), fill)));
}

}  // namespace frit
