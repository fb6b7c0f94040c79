#include <algorithm>

#include "api/numbers.hpp"
#include "api/operands.hpp"
#include "ops/tracing.hpp"
#include "runtime/evaluate.hpp"
#include "runtime/trace.hpp"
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

ir::Value indices_into(const ir::Value& source, int axis, std::string_view name,
                       const Tensor& indices, IndexMode mode) {
  ir::Value numbers = value_of(indices);
  // The operator itself refuses other types.
  if (mode == IndexMode::fill || !is_integer(numbers->dtype)) return numbers;
  return ops::checked(fmt::format("{}: index", name), numbers, source, axis);
}

/// Runs the checks under indices that no result depends on, since they pick no elements.
void check_unused(const ir::Value& indices, const Device& device) {
  const auto is_check = [](const ir::Value& node) { return node->check != nullptr; };
  if (std::ranges::none_of(ir::topological_order({indices}), is_check)) return;
  const ir::Value largest =
      ops::reduction(ir::Op::maximum, indices, ops::axis_range(0, indices->rank()));
  if (runtime::Trace* trace = runtime::Trace::current()) return trace->demand(largest);
  api::download(api::Access::wrap(largest, device));
}

ir::Op op_of(Combine combine) {
  using ir::Op;
  constexpr std::array ops{Op::constant, Op::add,     Op::multiply,
                           Op::minimum,  Op::maximum, Op::constant};
  return ops.at(static_cast<int>(combine));
}

/// Whether `size` is a 1 that stands for `wanted`. One that depends on data must equal that.
bool repeats_to(const ir::Expr& size, const ir::Expr& wanted) {
  if (size.known()) return size.known() == 1;
  return !ops::same_size(size, wanted) && ops::same_size(size, 1);
}

/// As in NumPy, indices broadcast against the source on the other axes.
ir::Value spread_indices(const ir::Value& source, int axis, std::string_view name,
                         const Tensor& indices, IndexMode mode) {
  const ir::Value numbers = indices_into(source, axis, name, indices, mode);
  ir::Shape shape = numbers->shape;
  for (int other = 0; source->rank() == numbers->rank() && other < source->rank(); ++other) {
    if (other != axis && repeats_to(shape[other], source->shape[other]))
      shape[other] = source->shape[other];
  }
  return ops::broadcast_to(numbers, shape);
}

/// Notes that `view` is one of `x` in NumPy, so that a write which it would lose can be refused.
Tensor as_view(Tensor view, const Tensor& x) {
  const api::Handle& source = api::Access::handle(x);
  api::Access::handle(view)->viewed = source->viewed.expired() ? source : source->viewed.lock();
  return view;
}

Tensor view_of(const Tensor& x, ir::Value value) { return as_view(like(x, std::move(value)), x); }

/// What `pick` takes from the value of `x`. Where a large `x` must be read at once, the part is
/// computed now, in place of a copy of the whole.
Tensor part_of(const Tensor& x, const Device& device,
               const std::function<ir::Value(const ir::Value&)>& pick) {
  constexpr int64_t cheap_copy = 1 << 16;
  const api::Handle& handle = api::Access::handle(x);
  if (runtime::Trace::current() != nullptr || !runtime::is_read_at_once(handle) ||
      x.size() <= cheap_copy)
    return api::Access::wrap(pick(value_of(x)), device);
  Tensor part = api::Access::wrap(pick(handle->value()), device);
  eval({part});
  return part;
}

}  // namespace

Tensor zeros(const Shape& shape, DType dtype, const Device& device) {
  return full(shape, false, dtype, device);
}

Tensor ones(const Shape& shape, DType dtype, const Device& device) {
  return full(shape, true, dtype, device);
}

Tensor arange(std::int64_t count, DType dtype, const Device& device) {
  return arange(Size(count), dtype, device);
}

Tensor arange(const Size& count, DType dtype, const Device& device) {
  return api::Access::wrap(ops::astype(ops::iota(api::checked_sizes("arange", {count})), dtype),
                           device);
}

Tensor detail::random_bits(const Sizes& shape, const Tensor& seed) {
  constexpr std::string_view name = "random_bits";
  return like(seed, ops::random_bits(api::checked_sizes(name, shape), checked_seed(name, seed)));
}

Tensor detail::random_uniform(const Sizes& shape, const Tensor& seed, DType dtype) {
  constexpr std::string_view name = "random_uniform";
  return like(
      seed, ops::random_uniform(api::checked_sizes(name, shape), dtype, checked_seed(name, seed)));
}

Tensor detail::random_normal(const Sizes& shape, const Tensor& seed, DType dtype) {
  constexpr std::string_view name = "random_normal";
  return like(seed,
              ops::random_normal(api::checked_sizes(name, shape), dtype, checked_seed(name, seed)));
}

Tensor random_bits(const Shape& shape, const Tensor& seed) {
  return random_bits(api::closed(shape), seed);
}

Tensor random_uniform(const Shape& shape, const Tensor& seed, DType dtype) {
  return random_uniform(api::closed(shape), seed, dtype);
}

Tensor random_normal(const Shape& shape, const Tensor& seed, DType dtype) {
  return random_normal(api::closed(shape), seed, dtype);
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

Tensor take(const Tensor& x, const Tensor& indices, int axis, IndexMode mode) {
  constexpr std::string_view name = "take";
  const int along = axis_of(name, x, axis);
  return part_of(x, api::common_device({x, indices}), [&](const ir::Value& source) {
    const ir::Value numbers = indices_into(source, along, name, indices, mode);
    ir::Value taken = ops::take(source, numbers, along);
    if (ir::product(source->shape).known() == 0) check_unused(numbers, x.device());
    return taken;
  });
}

Tensor take_along_axis(const Tensor& x, const Tensor& indices, int axis, IndexMode mode) {
  constexpr std::string_view name = "take_along_axis";
  const int along = axis_of(name, x, axis);
  return part_of(x, api::common_device({x, indices}), [&](const ir::Value& source) {
    return ops::take_along_axis(source, spread_indices(source, along, name, indices, mode), along);
  });
}

Tensor put_along_axis(const Tensor& x, const Tensor& indices, const Tensor& updates, int axis,
                      Combine combine, IndexMode mode) {
  constexpr std::string_view name = "put_along_axis";
  const int along = axis_of(name, x, axis);
  const ir::Value base = value_of(x);
  return api::among(
      {x, indices, updates},
      ops::put_along_axis(base, spread_indices(base, along, name, indices, mode), value_of(updates),
                          along, op_of(combine), combine == Combine::replace_distinct));
}

Tensor put_at(const Tensor& x, const std::vector<Tensor>& indices, const Tensor& updates,
              Combine combine, IndexMode mode) {
  const ir::Value base = value_of(x);
  if (indices.empty() || count(indices) > base->rank())
    refuse("put_at: {} cannot take {} tensors of indices", ops::describe(base), indices.size());
  std::vector<Tensor> all{x, updates};
  ir::Values numbers;
  for (const Tensor& index : indices)
    numbers.push_back(indices_into(base, count(numbers), "put_at", all.emplace_back(index), mode));
  return api::among(all, ops::put_at(base, numbers, value_of(updates), op_of(combine),
                                     combine == Combine::replace_distinct));
}

Tensor checked_positions(const Tensor& positions, const Tensor& x, int axis,
                         std::string_view subject) {
  const ir::Value outline = ops::full(api::exprs_of(sizes_of(x)), x.dtype(), 0);
  return like(positions, ops::checked(subject, value_of(positions), outline,
                                      axis_of(subject, x, axis), ops::Counting::position));
}

}  // namespace frit
