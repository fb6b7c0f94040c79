#include "ops/views.hpp"

#include <algorithm>

#include <limits>

#include "ir/traverse.hpp"
#include "ops/pointwise.hpp"
#include "ops/tracing.hpp"
#include "support/error.hpp"

namespace frit::ops {
namespace {

Value remap(const Value& source, Shape shape, Exprs indices) {
  return ir::view(source, std::move(shape),
                  {.indices = std::move(indices), .fill = ir::number(source->dtype, 0)});
}

/// A slice bound counted from the front and clamped to [low, high].
Expr clamp_bound(const Expr& bound, const Expr& size, const Expr& low, const Expr& high) {
  // Exporters write "to the end" as the largest integers, on which arithmetic would overflow.
  constexpr int64_t far = std::numeric_limits<std::int32_t>::max();
  if (bound->low >= std::min(size->high, max_elements)) return high;
  if (bound->high < -std::min(size->high, max_elements)) return low;
  if (bound->low >= far && Tracing::decide(ir::less_equal(size, bound)) == true) return high;
  const Expr from_front = ir::select(ir::less(bound, 0), bound + size, bound);
  return ir::minimum(ir::maximum(from_front, low), high);
}

Expr border_index(const Expr& index, const Expr& size, Border border) {
  switch (border) {
    case Border::edge: return ir::minimum(ir::maximum(index, 0), size - 1);
    case Border::wrap: return index % size;
    case Border::reflect: {
      const Expr period = ir::maximum(size * 2 - 2, 1);
      return ir::minimum(index % period, period - index % period);
    }
    default: return index;
  }
}

}  // namespace

Value full(const Shape& shape, DType dtype, double element) {
  return ir::formula(shape, ir::number(dtype, element));
}

Value iota(const Shape& shape, int axis) { return ir::formula(shape, ir::axes_of(shape).at(axis)); }

Value from_size(const Expr& size) { return ir::formula({}, size); }

std::optional<Expr> uniform_element(const Value& source) {
  const ir::Node* node = source.get();
  while (node->primitive == ir::Primitive::view && node->view.valid.is_true()) {
    node = node->inputs[0].get();
  }
  if (node->primitive == ir::Primitive::formula && node->formula->op == Op::constant) {
    return node->formula;
  }
  if (node->primitive == ir::Primitive::constant && node->data.size() == 1) {
    return ir::constant(node->dtype, node->data.get(0));
  }
  return std::nullopt;
}

Value conform(const Value& source, const Shape& shape) {
  return source->shape == shape ? source : remap(source, shape, ir::axes_of(shape));
}

Value reshape_to(const Value& source, Shape shape) {
  const std::string wanted = ir::to_string(shape);
  const Expr total = ir::product(source->shape);
  const auto open = std::ranges::find(shape, Expr(-1));
  if (open != shape.end()) {
    *open = 1;
    check_shape("reshape", shape);
    // Cancelling equal factors first keeps a symbolic quotient in its simplest form.
    Shape above = source->shape;
    Shape below;
    for (const Expr& size : shape) {
      const auto match = std::ranges::find(above, size);
      if (match != above.end() && size.known() != 0) {
        above.erase(match);
      } else {
        below.push_back(size);
      }
    }
    if (ir::product(below).known() == 0) {
      refuse("reshape: cannot infer a size of {} from {}", wanted, describe(source));
    }
    *open = ir::product(above) / ir::product(below);
  }
  check_shape("reshape", shape);
  if (shape == source->shape) return source;
  if (ir::product(shape) == total) return ir::reshape(source, shape);
  if (!same_size(ir::product(shape), total)) {
    refuse("reshape: cannot make {} from {}", wanted, describe(source));
  }
  return remap(source, shape, ir::unflatten(ir::flatten(ir::axes_of(shape), shape), source->shape));
}

Value broadcast_to(const Value& source, const Shape& shape) {
  if (source->shape == shape) return source;
  Shape own = source->shape;
  bool fits = own.size() <= shape.size();
  Axes may_repeat;  // along which only the run tells whether the size is 1
  for (int back = 1; fits && back <= count(own); ++back) {
    Expr& size = own[own.size() - back];
    const Expr& wanted = shape[shape.size() - back];
    if (size.known() == 1) continue;
    if (!size.known() && Tracing::is_measured(size - wanted)) {
      fits = Tracing::expect(ir::equal(size, wanted) | ir::equal(size, 1));
      may_repeat.push_back(count(own) - back);
      size = wanted;
      continue;
    }
    const bool kept = same_size(size, wanted);
    fits = kept || same_size(size, 1);
    size = kept ? wanted : 1;
  }
  if (!fits) refuse("cannot broadcast {} to {}", describe(source), ir::to_string(shape));
  if (const auto element = uniform_element(source)) return ir::formula(shape, *element);
  Exprs indices = ir::axes_of(own);
  for (const int axis : may_repeat)
    indices[axis] = indices[axis] * ir::select(ir::equal(source->shape[axis], 1), 0, 1);
  const Value sized = own == source->shape ? source : remap(source, own, indices);
  return own == shape ? sized : ir::broadcast(sized, shape);
}

Value transpose(const Value& source, const Axes& order) {
  const Axes unchanged = axis_range(0, source->rank());
  if (!std::ranges::is_permutation(order, unchanged)) {
    refuse("transpose: {} is not an order of the axes of {}",
           ir::to_string(Exprs(order.begin(), order.end())), describe(source));
  }
  return order == unchanged ? source : ir::permute(source, order);
}

Value move_axis(const Value& source, int from, int to) {
  Axes order = axis_range(0, source->rank());
  order.erase(order.begin() + resolve_axis("moveaxis", from, source->rank()));
  order.insert(order.begin() + resolve_axis("moveaxis", to, source->rank()),
               from < 0 ? from + source->rank() : from);
  return transpose(source, order);
}

Value expand_dims(const Value& source, Axes axes) {
  std::ranges::sort(axes);
  Shape shape = source->shape;
  for (const int axis : axes) {
    FRIT_ASSERT(axis >= 0 && axis <= count(shape));
    shape.insert(shape.begin() + axis, 1);
  }
  return axes.empty() ? source : ir::reshape(source, shape);
}

Value squeeze(const Value& source, const Axes& axes) {
  Shape shape;
  for (int axis = 0; axis < source->rank(); ++axis) {
    if (std::ranges::count(axes, axis) == 0) {
      shape.push_back(source->shape[axis]);
    } else if (!same_size(source->shape[axis], 1)) {
      refuse("squeeze: axis {} of {} does not have size 1", axis, describe(source));
    }
  }
  return reshape_to(source, shape);
}

Value along(const Value& vector, int axis, int rank) {
  Shape shape(rank, 1);
  shape[resolve_axis("broadcast", axis, rank)] = ir::product(vector->shape);
  return shape == vector->shape ? vector : ir::reshape(vector, shape);
}

Value narrow(const Value& source, int axis, const Expr& start, const Expr& length, int64_t step) {
  if (step == 1 && start.known() == 0 && length == source->shape.at(axis)) return source;
  Shape shape = source->shape;
  shape.at(axis) = length;
  if (length.known() == 0) return full(shape, source->dtype, 0);
  Exprs indices = ir::axes_of(shape);
  indices[axis] = start + indices[axis] * step;
  return remap(source, shape, indices);
}

Span span_of_slice(const Expr& size, const Expr& start, const Expr& stop, int64_t step) {
  const Expr low = step > 0 ? 0 : -1;
  const Expr first = clamp_bound(start, size, low, size + low);
  const Expr last = clamp_bound(stop, size, low, size + low);
  const Expr distance = step > 0 ? last - first : first - last;
  return {first, ir::maximum(ir::ceil_div(distance, std::abs(step)), 0)};
}

Value slice(const Value& source, int axis, const Expr& start, const Expr& stop, int64_t step) {
  if (step == 0) refuse("slice: the step is 0");
  step = std::clamp(step, -max_elements, max_elements);
  const Span span = span_of_slice(source->shape.at(axis), start, stop, step);
  return narrow(source, axis, span.start, span.length, step);
}

Value pick(const Value& source, int axis, const Expr& index) {
  const Expr& size = source->shape.at(axis);
  if (index->low >= size->high || index->high < -size->high ||
      (index.known() && !Tracing::expect(ir::in_range(index + size, size * 2)))) {
    refuse("index {} is out of range for axis {} of {}", ir::to_string(index), axis,
           describe(source));
  }
  Shape shape = source->shape;
  shape.erase(shape.begin() + axis);
  Exprs indices = ir::axes_of(shape);
  const Expr position = ir::select(ir::less(index, 0), index + size, index);
  indices.insert(indices.begin() + axis, position);
  return ir::view(source, shape,
                  {indices, ir::in_range(position, size), ir::number(source->dtype, 0)});
}

Value row_of(const Value& source, const Expr& position) {
  const Shape shape = part_of(source->shape, 1, source->rank());
  return remap(source, shape, joined({position}, ir::axes_of(shape)));
}

Value flip(const Value& source, int axis) {
  return narrow(source, axis, source->shape.at(axis) - 1, source->shape.at(axis), -1);
}

Value tile(const Value& source, const Exprs& repeats) {
  if (count(repeats) != source->rank()) {
    refuse("tile: {} needs one repeat count per axis, but got {}", describe(source),
           ir::to_string(repeats));
  }
  check_shape("tile", repeats);
  Shape spaced, repeated, shape;
  for (int axis = 0; axis < source->rank(); ++axis) {
    spaced.insert(spaced.end(), {1, source->shape[axis]});
    repeated.insert(repeated.end(), {repeats[axis], source->shape[axis]});
    shape.push_back(repeats[axis] * source->shape[axis]);
  }
  check_shape("tile", shape);
  return reshape_to(broadcast_to(ir::reshape(source, spaced), repeated), shape);
}

Value repeat(const Value& source, int axis, const Expr& times) {
  if (times.known() == 1) return source;
  Shape shape = source->shape;
  shape.at(axis) = shape[axis] * times;
  check_shape("repeat", shape);
  Exprs indices = ir::axes_of(shape);
  indices[axis] = indices[axis] / times;
  return remap(source, shape, indices);
}

Values split(const Value& source, int axis, const Exprs& lengths) {
  Exprs starts{0};
  for (const Expr& length : lengths) {
    check_shape("split", {length});
    starts.push_back(starts.back() + length);
  }
  if (!same_size(starts.back(), source->shape.at(axis))) {
    refuse("split: the lengths {} do not add up to axis {} of {}", ir::to_string(lengths), axis,
           describe(source));
  }
  Values parts;
  for (int part = 0; part < count(lengths); ++part) {
    parts.push_back(narrow(source, axis, starts[part], lengths[part]));
  }
  return parts;
}

Value pad(const Value& source, const Exprs& before, const Exprs& after, Border border,
          const Expr& fill) {
  if (count(before) != source->rank() || count(after) != source->rank()) {
    refuse("pad: {} needs one pair of amounts per axis", describe(source));
  }
  Shape shape;
  for (int axis = 0; axis < source->rank(); ++axis) {
    for (const Expr& amount : {before[axis], after[axis]}) {
      if ((amount->low < -max_elements && !amount->is_open_below()) ||
          (amount->high > max_elements && !amount->is_open_above())) {
        refuse("pad: the amount {} is too large", ir::to_string(amount));
      }
    }
    shape.push_back(source->shape[axis] + before[axis] + after[axis]);
  }
  check_shape("pad", shape);
  ir::ViewMap map{.indices = ir::axes_of(shape),
                  .fill = fill ? fill : ir::number(source->dtype, 0)};
  bool changed = false;
  for (int axis = 0; axis < source->rank(); ++axis) {
    if (before[axis].known() == 0 && after[axis].known() == 0) continue;
    changed = true;
    const Expr& size = source->shape[axis];
    if (border != Border::constant &&
        !Tracing::expect(ir::less(0, size) |
                         (ir::equal(before[axis], 0) & ir::equal(after[axis], 0)))) {
      refuse("pad: cannot extend the empty axis {} of {}", axis, describe(source));
    }
    map.indices[axis] = border_index(map.indices[axis] - before[axis], size, border);
    if (border == Border::constant) map.valid = map.valid & ir::in_range(map.indices[axis], size);
  }
  return changed ? ir::view(source, shape, map) : source;
}

Value pad_axis(const Value& source, int axis, const Expr& before, const Expr& after,
               const Expr& fill) {
  Exprs befores(source->rank(), 0), afters(source->rank(), 0);
  befores.at(axis) = before;
  afters.at(axis) = after;
  return pad(source, befores, afters, Border::constant, fill);
}

/// Each part's place is the sum of the sizes before it. Where those are many symbols, groups of
/// parts get one symbol each, or the indices would grow with the square of their number.
static Value join(Values parts, int axis) {
  constexpr int group = 4;
  const auto symbols = [&] {
    Exprs sizes;
    for (const Value& part : parts) sizes.push_back(part->shape[axis]);
    return count(ir::collect(sizes, Op::symbol));
  };
  while (Tracing::is_active() && count(parts) > group && symbols() > 2 * group) {
    Values groups;
    for (int first = 0; first < count(parts); first += group) {
      const Value joined = ir::concat(
          {parts.begin() + first, parts.begin() + std::min(first + group, count(parts))}, axis);
      Shape shape = joined->shape;
      shape[axis] = Tracing::define(shape[axis], Tracing::Sign::natural);
      groups.push_back(remap(joined, shape, ir::axes_of(shape)));
    }
    parts = std::move(groups);
  }
  return ir::concat(std::move(parts), axis);
}

Value concatenate(Values parts, int64_t axis) {
  if (parts.empty()) refuse("concatenate: needs at least one tensor");
  const Value first = parts[0];
  const int joint = resolve_axis("concatenate", axis, first->rank());
  DType dtype = first->dtype;
  for (const Value& part : parts) dtype = promote("concatenate", dtype, part->dtype);
  Values filled;
  for (const Value& part : parts) {
    Shape shape = first->shape;
    if (part->rank() == first->rank()) shape[joint] = part->shape[joint];
    if (!same_shape(shape, part->shape)) {
      refuse("concatenate: cannot join {} and {} along axis {}", describe(first), describe(part),
             joint);
    }
    if (shape[joint].known() != 0) filled.push_back(astype(conform(part, shape), dtype));
  }
  if (filled.size() > 1) return join(std::move(filled), joint);
  return filled.empty() ? astype(first, dtype) : filled[0];
}

Value stack(Values parts, int64_t axis) {
  for (Value& part : parts) {
    part = expand_dims(part, {resolve_axis("stack", axis, part->rank() + 1)});
  }
  return concatenate(std::move(parts), axis);
}

}  // namespace frit::ops
