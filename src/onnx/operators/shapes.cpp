#include <algorithm>

#include "ir/traverse.hpp"
#include "onnx/operators.hpp"

namespace frit::onnx {
namespace {

Axes axes_or_all(const Integers& axes, int rank) {
  return axes.empty() ? axis_range(0, rank) : resolve_axes("input 0", axes, rank);
}

Results shape_of(const Call& call) {
  const int rank = call[0]->rank();
  const auto position = [&](int64_t bound) {
    return static_cast<int>(std::clamp<int64_t>(bound < 0 ? bound + rank : bound, 0, rank));
  };
  const int start = position(call.integer("start", 0));
  return vector_of(
      part_of(call[0]->shape, start, std::max(start, position(call.integer("end", rank)))));
}

/// Fills in the sizes that depend on data. Each may turn out to be 0, which copies a size, or -1.
void measure_sizes(const Call& call, Shape& shape) {
  const Value list = astype(reshape_to(call[1], {count(shape)}), i64);
  Values sizes;
  Value others = from_size(1);
  for (int axis = 0; axis < count(shape); ++axis) {
    Value& size = sizes.emplace_back(shape[axis] ? from_size(shape[axis]) : pick(list, 0, axis));
    if (!call.flag("allowzero") && axis < call[0]->rank())
      size = where(equal(size, 0), from_size(call[0]->shape[axis]), size);
    others = others * abs(size);
  }
  const Value rest = floor_divide(from_size(ir::product(call[0]->shape)), maximum(others, 1));
  const bool has_rest = std::ranges::count(shape, Expr(-1)) > 0;
  for (int axis = 0; axis < count(shape); ++axis) {
    if (!shape[axis])
      shape[axis] =
          call.length(has_rest ? sizes[axis] : where(equal(sizes[axis], -1), rest, sizes[axis]));
  }
}

Results reshape(const Call& call) {
  Shape shape = call.has(1) ? call.importer.constant_folder().unmeasured_sizes(call[1], Sign::any)
                            : call.sizes(1, "shape");
  if (std::ranges::count(shape, Expr()) > 0) measure_sizes(call, shape);
  for (int axis = 0; axis < count(shape); ++axis) {
    if (shape[axis].known() != 0 || call.flag("allowzero")) continue;
    require(axis < call[0]->rank(), call, "a dimension to copy for each size of 0");
    shape[axis] = call[0]->shape[axis];
  }
  return reshape_to(call[0], shape);
}

Results flatten(const Call& call) {
  const Shape& shape = call[0]->shape;
  const int axis = call.integer("axis", 1) == count(shape) ? count(shape) : call.axis(1);
  return reshape_to(call[0], {ir::product(part_of(shape, 0, axis)),
                              ir::product(part_of(shape, axis, count(shape)))});
}

Results squeeze_axes(const Call& call) {
  Axes axes = resolve_axes("input 0", call.known_integers(1, "axes"), call[0]->rank());
  if (axes.empty()) {
    axes = axis_range(0, call[0]->rank());
    std::erase_if(axes, [&](int axis) {
      const Expr& size = call[0]->shape[axis];
      return call.reveal(ir::formula({}, ir::equal(size, 1))) == 0;
    });
  }
  return squeeze(call[0], axes);
}

Results unsqueeze(const Call& call) {
  const Integers axes = call.known_integers(1, "axes");
  return expand_dims(call[0], resolve_axes("its result", axes, call[0]->rank() + count(axes)));
}

Results permute(const Call& call) {
  Axes order = axes_or_all(call.integers("perm"), call[0]->rank());
  if (!call.has("perm")) std::ranges::reverse(order);
  return transpose(call[0], order);
}

Results expand(const Call& call) {
  const Shape shape = call.sizes(1);
  check_shape("the shape", shape);
  return broadcast_to(call[0], broadcast_shapes("expand", call[0]->shape, shape));
}

Results join(const Call& call) {
  // Exporters join a 1-D empty tensor to one of any rank.
  Values parts = call.tensors();
  std::erase_if(parts, [](const Value& part) { return part->shape == Shape{0}; });
  return concatenate(parts.empty() ? call.tensors() : parts, call.integer("axis", 1));
}

Results split_parts(const Call& call) {
  const int axis = call.axis(0);
  Exprs lengths = call.sizes(1, "split");
  if (lengths.empty()) {
    const int parts = count(call.node.outputs);
    const Expr& size = call[0]->shape[axis];
    for (int part = 0; part < parts; ++part) {
      const Expr length = ir::ceil_div(size, parts);
      lengths.push_back(ir::maximum(ir::minimum(length, size - length * part), 0));
    }
  }
  return split(call[0], axis, lengths);
}

/// A slice whose step is known only at run time. The host works out where it lies.
Value slice_by_symbol(const Value& source, int axis, const Expr& start, const Expr& end,
                      const Expr& step) {
  const Expr& size = source->shape[axis];
  const Expr forward = ir::less(0, step);
  const Expr low = ir::select(forward, 0, -1);
  const auto place = [&](const Expr& bound, const Expr& least) {
    const Expr moderate = ir::minimum(ir::maximum(bound, -max_elements), max_elements);
    const Expr from_front = ir::select(ir::less(moderate, 0), moderate + size, moderate);
    return ir::minimum(ir::maximum(from_front, least), size + low);
  };
  const Expr first = Tracing::define(place(start, 0), Sign::any);
  const Expr last = place(end, low);
  const Expr distance = ir::maximum(ir::select(forward, last - first, first - last), 0);
  Shape shape = source->shape;
  shape[axis] = Tracing::define(ir::ceil_div(distance, ir::maximum(ir::maximum(step, -step), 1)),
                                Sign::natural);
  // A step that is never taken may be too large for narrow indices.
  const Expr stride = Tracing::define(ir::select(ir::less(1, shape[axis]), step, 0), Sign::any);
  Exprs indices = ir::axes_of(shape);
  indices[axis] = first + indices[axis] * stride;
  return ir::view(source, shape, {.indices = indices, .fill = ir::number(source->dtype, 0)});
}

Results slice_axes(const Call& call) {
  const Exprs starts = call.sizes(1, "starts", Sign::any);
  const Exprs ends = call.sizes(2, "ends", Sign::any);
  Axes axes = resolve_axes("input 0", call.known_integers(3, "axes"), call[0]->rank());
  if (axes.empty()) axes = axis_range(0, std::min(count(starts), call[0]->rank()));
  const Exprs steps = call.has(4) ? call.sizes(4, {}, Sign::any) : Exprs(axes.size(), 1);
  require(starts.size() == axes.size() && ends.size() == axes.size() && steps.size() == axes.size(),
          call, "one start, end and step per axis");
  Value result = call[0];
  for (int position = 0; position < count(axes); ++position) {
    const int axis = axes[position];
    insist(ir::apply(Op::not_equal, {steps[position], 0}), call, "a step must not be 0");
    const std::optional<int64_t> step = steps[position].known();
    if (!step) {
      result = slice_by_symbol(result, axis, starts[position], ends[position], steps[position]);
      continue;
    }
    // Unlike in Python, a backward slice that starts before the front takes the first element.
    const Expr start =
        *step > 0 ? starts[position] : ir::maximum(starts[position], -result->shape[axis]);
    result = slice(result, axis, start, ends[position], *step);
  }
  return result;
}

/// What negative pads remove is not there to be repeated or reflected.
Value crop_then_pad(const Value& source, Exprs before, Exprs after, Border border) {
  const auto take_crops = [](Exprs& pads) {
    Exprs crops;
    for (Expr& amount : pads) {
      crops.push_back(ir::minimum(amount, 0));
      amount = ir::maximum(amount, 0);
    }
    return crops;
  };
  const Value cropped = pad(source, take_crops(before), take_crops(after));
  return pad(cropped, before, after, border);
}

Results pad_axes(const Call& call) {
  const Value& source = call[0];
  const Exprs pads = call.sizes(1, "pads", Sign::any);
  const Axes axes = axes_or_all(call.known_integers(3), source->rank());
  require(pads.size() == 2 * axes.size(), call, "two pads per axis");
  Exprs before(source->rank(), 0), after(source->rank(), 0);
  for (int position = 0; position < count(axes); ++position) {
    before[axes[position]] = pads[position];
    after[axes[position]] = pads[position + axes.size()];
  }
  const auto border = Border(call.choice("mode", {"constant", "edge", "reflect", "wrap"}));
  if (border != Border::constant) return crop_then_pad(source, before, after, border);
  const bool has_fill = call.has(2) && ir::product(call[2]->shape).known() != 0;
  const Value fill =
      astype(has_fill ? scalar(call[2]) : full({}, f64, call.real("value", 0)), source->dtype);
  const std::optional<Expr> fixed = uniform_element(fill);
  const Value padded = pad(source, before, after, border, fixed.value_or(Expr()));
  if (fixed) return padded;
  return where(pad(full(source->shape, boolean, 1), before, after), padded, fill);
}

Results center_crop_pad(const Call& call) {
  const Exprs shape = call.sizes(1);
  const Axes axes = axes_or_all(call.integers("axes"), call[0]->rank());
  require(shape.size() == axes.size(), call, "one size per axis");
  check_shape("the shape", shape);
  Value result = call[0];
  for (int position = 0; position < count(axes); ++position) {
    const Expr change = shape[position] - result->shape[axes[position]];
    const Expr before = ir::maximum(change, 0) / 2 - ir::maximum(-change, 0) / 2;
    result = pad_axis(result, axes[position], before, change - before);
  }
  return result;
}

Results depth_to_space(const Call& call) {
  const Shape& from = call(0, 4)->shape;
  const int64_t block = bounded("blocksize", call.integer("blocksize"), 1, 1 << 15);
  const Expr depth = from[1] / (block * block);
  const Value moved =
      call.choice("mode", {"DCR", "CRD"}) == 0
          ? transpose(reshape_to(call[0], {from[0], block, block, depth, from[2], from[3]}),
                      {0, 3, 4, 1, 5, 2})
          : transpose(reshape_to(call[0], {from[0], depth, block, block, from[2], from[3]}),
                      {0, 1, 4, 2, 5, 3});
  return reshape_to(moved, {from[0], depth, from[2] * block, from[3] * block});
}

Results space_to_depth(const Call& call) {
  const Shape& from = call(0, 4)->shape;
  const int64_t block = bounded("blocksize", call.integer("blocksize"), 1, 1 << 15);
  const Expr height = from[2] / block;
  const Expr width = from[3] / block;
  const Value blocks = reshape_to(call[0], {from[0], from[1], height, block, width, block});
  return reshape_to(transpose(blocks, {0, 3, 5, 1, 2, 4}),
                    {from[0], from[1] * (block * block), height, width});
}

Results triangle(const Call& call) {
  check_rank("input 0", call[0], 2, max_rank);
  const Shape matrix = part_of(call[0]->shape, call[0]->rank() - 2, call[0]->rank());
  const Value diagonal = iota(matrix, 1) - iota(matrix, 0);
  const Value chosen = call.has(1) ? scalar(call[1]) : from_size(0);
  const Value kept =
      call.flag("upper", true) ? less_equal(chosen, diagonal) : less_equal(diagonal, chosen);
  return where(kept, call[0], false);
}

constexpr Operator shape_table[] = {
    {"Identity", [](const Call& call) -> Results { return call.inputs; }, Narrow::handled},
    {"Shape", shape_of, Narrow::handled},
    {"Size", [](const Call& call) -> Results { return from_size(ir::product(call[0]->shape)); },
     Narrow::handled},
    {"Reshape", reshape, Narrow::moved},
    {"Flatten", flatten, Narrow::moved},
    {"Squeeze", squeeze_axes, Narrow::moved},
    {"Unsqueeze", unsqueeze, Narrow::moved},
    {"Transpose", permute, Narrow::moved},
    {"Expand", expand, Narrow::moved},
    {"Tile", [](const Call& call) -> Results { return tile(call[0], call.sizes(1)); }},
    {"Concat", join},
    {"Split", split_parts, Narrow::moved},
    {"Slice", slice_axes, Narrow::moved},
    {"Pad", pad_axes, Narrow::moved},
    {"CenterCropPad", center_crop_pad},
    {"DepthToSpace", depth_to_space},
    {"SpaceToDepth", space_to_depth},
    {"Trilu", triangle},
};

}  // namespace

Operators shape_operators() { return shape_table; }

}  // namespace frit::onnx
