#include <algorithm>

#include "api/operands.hpp"
#include "support/error.hpp"

// The public operations that make, view and index tensors.
namespace frit {
namespace {

using api::axis_of;
using api::like;
using api::value_of;

/// The seed is data, so that a new one needs no new kernel.
Tensor seed_on(const Device& device, std::uint64_t seed) {
  return tensor(&seed, 1, {}, u64, device);
}

ir::Value checked_seed(std::string_view name, const Tensor& seed) {
  if (seed.rank() != 0 || !is_integer(seed.dtype()))
    refuse("{}: a seed is one integer, and not {}", name, ops::describe(value_of(seed)));
  return ops::astype(value_of(seed), u64);
}

/// As in NumPy, indices broadcast against `x` on the other axes.
ir::Value spread_indices(const Tensor& x, const Tensor& indices, int axis) {
  ir::Shape shape = value_of(indices)->shape;
  for (int other = 0; x.rank() == indices.rank() && other < x.rank(); ++other) {
    if (other != axis && shape[other].known() == 1) shape[other] = value_of(x)->shape[other];
  }
  return ops::broadcast_to(value_of(indices), shape);
}

}  // namespace

Tensor zeros(const Shape& shape, DType dtype, const Device& device) {
  return full(shape, false, dtype, device);
}

Tensor ones(const Shape& shape, DType dtype, const Device& device) {
  return full(shape, true, dtype, device);
}

Tensor arange(std::int64_t count, DType dtype, const Device& device) {
  return api::Access::wrap(ops::astype(ops::iota(api::checked_shape("arange", {count})), dtype),
                           device);
}

Tensor random_bits(const Shape& shape, const Tensor& seed) {
  constexpr std::string_view name = "random_bits";
  return like(seed, ops::random_bits(api::checked_shape(name, shape), checked_seed(name, seed)));
}

Tensor random_uniform(const Shape& shape, const Tensor& seed, DType dtype) {
  constexpr std::string_view name = "random_uniform";
  return like(
      seed, ops::random_uniform(api::checked_shape(name, shape), dtype, checked_seed(name, seed)));
}

Tensor random_normal(const Shape& shape, const Tensor& seed, DType dtype) {
  constexpr std::string_view name = "random_normal";
  return like(seed,
              ops::random_normal(api::checked_shape(name, shape), dtype, checked_seed(name, seed)));
}

Tensor random_bits(const Shape& shape, std::uint64_t seed, const Device& device) {
  return random_bits(shape, seed_on(device, seed));
}

Tensor random_uniform(const Shape& shape, std::uint64_t seed, DType dtype, const Device& device) {
  return random_uniform(shape, seed_on(device, seed), dtype);
}

Tensor random_normal(const Shape& shape, std::uint64_t seed, DType dtype, const Device& device) {
  return random_normal(shape, seed_on(device, seed), dtype);
}

Tensor reshape(const Tensor& x, const Shape& shape) {
  return like(x, ops::reshape_to(value_of(x), ir::to_shape(shape)));
}

Tensor transpose(const Tensor& x, const Axes& order) {
  ops::Axes reversed = ops::axis_range(0, x.rank());
  std::ranges::reverse(reversed);
  return like(x, ops::transpose(
                     value_of(x),
                     order.empty() ? reversed : ops::resolve_axes("transpose", order, x.rank())));
}

Tensor broadcast_to(const Tensor& x, const Shape& shape) {
  return like(x, ops::broadcast_to(value_of(x), api::checked_shape("broadcast_to", shape)));
}

Tensor expand_dims(const Tensor& x, int axis) {
  return like(
      x, ops::expand_dims(value_of(x), {ops::resolve_axis("expand_dims", axis, x.rank() + 1)}));
}

Tensor squeeze(const Tensor& x, int axis) {
  return like(x, ops::squeeze(value_of(x), {axis_of("squeeze", x, axis)}));
}

Tensor slice(const Tensor& x, int axis, std::optional<std::int64_t> start,
             std::optional<std::int64_t> stop, std::int64_t step) {
  const int64_t far = step > 0 ? ops::max_elements + 1 : -ops::max_elements - 1;
  return like(x, ops::slice(value_of(x), axis_of("slice", x, axis), start.value_or(-far),
                            stop.value_or(far), step));
}

Tensor flip(const Tensor& x, int axis) {
  return like(x, ops::flip(value_of(x), axis_of("flip", x, axis)));
}

Tensor roll(const Tensor& x, std::int64_t shift, int axis) {
  const int rolled = axis_of("roll", x, axis);
  Shape before(x.rank(), 0), after(x.rank(), 0);
  before[rolled] = x.size() == 0 ? 0 : floor_mod(shift, x.shape()[rolled]);
  after[rolled] = -before[rolled];
  return pad(x, before, after, PadMode::wrap);
}

Tensor tile(const Tensor& x, const Shape& repeats) {
  return like(x, ops::tile(value_of(x), ir::to_shape(repeats)));
}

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

Tensor take(const Tensor& x, const Tensor& indices, int axis) {
  return api::among({x, indices},
                    ops::take(value_of(x), value_of(indices), axis_of("take", x, axis)));
}

Tensor take_along_axis(const Tensor& x, const Tensor& indices, int axis) {
  const int along = axis_of("take_along_axis", x, axis);
  return api::among({x, indices},
                    ops::take_along_axis(value_of(x), spread_indices(x, indices, along), along));
}

Tensor put_along_axis(const Tensor& x, const Tensor& indices, const Tensor& updates, int axis,
                      Combine combine) {
  using ir::Op;
  constexpr std::array combines{Op::constant, Op::add, Op::multiply, Op::minimum, Op::maximum};
  const int along = axis_of("put_along_axis", x, axis);
  return api::among(
      {x, indices, updates},
      ops::put_along_axis(value_of(x), spread_indices(x, indices, along), value_of(updates), along,
                          combines.at(static_cast<int>(combine))));
}

}  // namespace frit
