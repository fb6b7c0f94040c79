#include "api/operands.hpp"
#include "api/parts.hpp"
#include "ops/tracing.hpp"
#include "support/error.hpp"

// The public operations that take tensors of indices for given axes.
namespace frit {
namespace {

using api::axis_of;
using api::check_unused;
using api::like;
using api::op_of;
using api::part_of;
using api::value_of;

ir::Value indices_into(const ir::Value& source, int axis, std::string_view name,
                       const Tensor& indices, IndexMode mode) {
  ir::Value numbers = value_of(indices);
  // The operator itself refuses other types.
  if (mode == IndexMode::fill || !is_integer(numbers->dtype)) return numbers;
  return ops::checked(fmt::format("{}: index", name), numbers, source, axis);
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

}  // namespace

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
    const ir::Value numbers = spread_indices(source, along, name, indices, mode);
    ir::Shape shape = source->shape;
    for (int other = 0; source->rank() == numbers->rank() && other < source->rank(); ++other) {
      if (other != along && shape[other].known() == 1) shape[other] = numbers->shape[other];
    }
    return ops::take_along_axis(ops::broadcast_to(source, shape), numbers, along);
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

Tensor scatter_add(const Tensor& x, const Tensor& indices, const Tensor& updates, int axis,
                   IndexMode mode) {
  constexpr std::string_view name = "scatter_add";
  const int along = axis_of(name, x, axis);
  const ir::Value base = value_of(x), numbers = indices_into(base, along, name, indices, mode);
  ir::Value added = value_of(updates);
  for (int each = 0; added->rank() == numbers->rank() && each < added->rank(); ++each) {
    const ir::Expr &wanted = numbers->shape[each], &given = added->shape[each];
    if (given.known() != 1 && ops::Tracing::expect(ir::less_equal(wanted, given)))
      added = ops::narrow(added, each, 0, wanted);
  }
  return api::among({x, indices, updates},
                    ops::put_along_axis(base, numbers, added, along, ir::Op::add));
}

Tensor checked_positions(const Tensor& positions, const Tensor& x, int axis,
                         std::string_view subject) {
  const ir::Value outline = ops::full(api::exprs_of(sizes_of(x)), x.dtype(), 0);
  return like(positions, ops::checked(subject, value_of(positions), outline,
                                      axis_of(subject, x, axis), ops::Counting::position));
}

}  // namespace frit
