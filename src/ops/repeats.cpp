#include "ops/repeats.hpp"

#include <algorithm>

#include "ir/traverse.hpp"

namespace frit::ops {
namespace {

using ir::Primitive;

/// An axis that may be empty stays unless `may_be_empty`, since its one element might not exist.
Shape used_part(Shape shape, const Exprs& users, bool may_be_empty) {
  std::uint64_t uses = 0;
  for (const Expr& user : users) uses |= user->uses;
  for (int d = 0; d < count(shape); ++d) {
    if (((uses >> d) & 1U) == 0 && (may_be_empty || shape[d]->low > 0)) shape[d] = 1;
  }
  return shape;
}

/// It looks at no more than `budget` nodes.
Value compact_within(const Value& value, int& budget) {
  if (--budget < 0) return value;
  if (value->primitive == Primitive::formula)
    return ir::formula(used_part(value->shape, {value->formula}, true), value->formula);
  if (value->primitive != Primitive::view && value->primitive != Primitive::pointwise) return value;
  Values parts;
  for (const Value& input : value->inputs) parts.push_back(compact_within(input, budget));
  if (value->primitive == Primitive::view) {
    Exprs indices = value->view.indices;
    for (int d = 0; d < count(indices); ++d) {
      if (parts[0]->shape[d].known() == 1) indices[d] = 0;
    }
    const Shape shape = used_part(value->shape, joined(indices, {value->view.valid}),
                                  ir::known_shape(parts[0]->shape).has_value());
    if (shape == value->shape) return value;
    return ir::view(parts[0], shape, {indices, value->view.valid, value->view.fill});
  }
  Shape shape = value->shape;
  for (int d = 0; d < count(shape); ++d) {
    if (std::ranges::all_of(parts, [&](const Value& part) { return part->shape[d].known() == 1; }))
      shape[d] = 1;
  }
  if (shape == value->shape) return value;
  for (Value& part : parts) part = ir::broadcast(part, shape);
  if (value->op == Op::cast) return ir::cast(parts[0], value->dtype);
  return value->op == Op::bitcast ? ir::bitcast(parts[0], value->dtype)
                                  : ir::pointwise(value->op, parts);
}

}  // namespace

Value compacted(const Value& value) {
  int budget = 40;
  return compact_within(value, budget);
}

bool is_flat_along(const Shape& shape, const Axes& axes) {
  return std::ranges::all_of(axes, [&](int axis) { return shape.at(axis).known() == 1; });
}

Value viewed_like(const Value& source, const ir::Node& view, const Expr& fill) {
  ir::ViewMap map = view.view;
  map.fill = fill;
  return ir::view(source, view.shape, std::move(map));
}

}  // namespace frit::ops
