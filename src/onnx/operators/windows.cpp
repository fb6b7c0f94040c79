#include "onnx/operators/windows.hpp"

#include <algorithm>

#include "ir/traverse.hpp"
#include "onnx/operators.hpp"

namespace frit::onnx {
namespace {

enum AutoPad : std::uint8_t { not_set, valid, same_upper, same_lower };

int auto_pad(const Call& call) {
  if (call.text("auto_pad").empty()) return not_set;
  return call.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
}

Shape spatial_part(const Value& x) {
  check_rank("a windowed tensor", x, 3, max_rank);
  return part_of(x->shape, 2, x->rank());
}

Window explicit_window(const Call& call, const Value& source, Shape kernel) {
  const Exprs pads = ir::to_shape(call.integers("pads"));
  return complete(call.node.op, source,
                  {std::move(kernel), call.integers("strides"), call.integers("dilations"),
                   part_of(pads, 0, count(pads) / 2), part_of(pads, count(pads) / 2, count(pads)),
                   call.flag("ceil_mode") && auto_pad(call) == not_set});
}

/// Splits the padding of an axis. An odd one goes at the end if `upper`.
void share_padding(Window& window, int axis, const Expr& total, bool upper) {
  window.before[axis] = upper ? total / 2 : total - total / 2;
  window.after[axis] = total - window.before[axis];
}

Value with_bias(const Value& x, const Value& bias) {
  return bias ? affine(x, nullptr, along(bias, 1, x->rank())) : x;
}

Results transposed_convolution(const Call& call) {
  Window window = explicit_window(call, call[0], spatial_part(call[1]));
  const int rank = count(window.kernel);
  Integers extra = call.integers("output_padding");
  extra.resize(rank);
  Integers wanted = call.integers("output_shape");
  if (count(wanted) == rank + 2) wanted.erase(wanted.begin(), wanted.begin() + 2);
  require(wanted.empty() || count(wanted) == rank, call, "one output size per spatial axis");
  for (int axis = 0; axis < rank; ++axis) {
    const Expr& size = call[0]->shape[2 + axis];
    const int64_t added = bounded("output_padding", extra[axis], 0);
    if (!wanted.empty() || auto_pad(call) >= same_upper) {
      const Expr whole = (size - 1) * window.strides[axis] + span_of(window, axis) + added;
      const Expr target =
          wanted.empty() ? size * window.strides[axis] : bounded("output_shape", wanted[axis], 0);
      share_padding(window, axis, ir::maximum(whole - target, 0), auto_pad(call) == same_upper);
      window.after[axis] = whole - target - window.before[axis];
    }
    window.after[axis] = window.after[axis] - added;
  }
  return with_bias(conv_transpose(call[0], call[1], window, call.integer("group", 1)),
                   call.optional(2));
}

Window pool_window(const Call& call) {
  return window_of(call, call[0], ir::to_shape(call.integers("kernel_shape")));
}

Results maximum_pool(const Call& call) {
  const Value& source = call[0];
  const Window window = pool_window(call);
  const Value peaks = max_pool(source, window);
  if (!call.wants(1)) return peaks;
  const int rank = source->rank();
  const Exprs axes = ir::axes_of(source->shape);
  const Value rows = ir::formula(source->shape, ir::flatten(axes, source->shape));
  const Expr none = ir::identity(Op::minimum, i64);
  const Value windows = sliding_windows(source, window, ir::identity(Op::maximum, source->dtype));
  const Axes taps = axis_range(rank, windows->rank());
  const Value hit = equal(windows, expand_dims(peaks, taps)) | isnan(windows);
  const Value first = reduction(
      Op::minimum, where(hit, sliding_windows(rows, window, none), from_size(none)), taps);
  if (!call.flag("storage_order")) return Values{peaks, first};
  Expr position = axes[0] * source->shape[1] + axes[1];
  for (int axis = rank - 1; axis >= 2; --axis)
    position = position * source->shape[axis] + axes[axis];
  return Values{peaks, take(reshape_to(ir::formula(source->shape, position), {-1}), first, 0)};
}

Value lp_total(const Call& call, const Value& windows, const Axes& axes, bool keep) {
  const auto p = static_cast<double>(call.integer("p", 2));
  return astype(power(sum(power(abs(windows), p), axes, keep), 1 / p), call[0]->dtype);
}

Results lp_pool(const Call& call) {
  const Value wide = widen(call[0]);
  const Value windows = sliding_windows(wide, pool_window(call), ir::number(wide->dtype, 0));
  return lp_total(call, windows, axis_range(wide->rank(), windows->rank()), false);
}

Axes spatial_axes(const Call& call) { return axis_range(2, call[0]->rank()); }

/// Whether the indices in input 1 are those of a MaxPool in the same graph.
bool undoes_pool(const Call& call) {
  return std::ranges::any_of(call.scope.graph->nodes, [&](const Node& node) {
    return node.op == "MaxPool" && node.outputs.size() == 2 &&
           node.outputs[1] == call.node.inputs.at(1);
  });
}

Results unpool(const Call& call) {
  const Window window = explicit_window(call, call[0], ir::to_shape(call.integers("kernel_shape")));
  Shape shape = call[0]->shape;
  for (int axis = 0; axis < count(window.kernel); ++axis) {
    shape[2 + axis] = (shape[2 + axis] - 1) * window.strides[axis] + window.kernel[axis] -
                      window.before[axis] - window.after[axis];
  }
  Exprs added = call.has(2) ? call.sizes(2) : shape;
  require(added.size() == shape.size(), call, "one output size per axis");
  check_shape("its result", added);
  // A pool's indices count through its whole input. ONNX's reference has any others count through
  // the smallest result, which it then pads.
  if (call.has(2) && undoes_pool(call)) shape = added;
  check_shape("its result", shape);
  const Value blank = full({ir::product(shape)}, call[0]->dtype, 0);
  const Value flat =
      put_along_axis(blank, reshape_to(call.checked("index", call[1], blank, 0), {-1}),
                     reshape_to(call[0], {-1}), 0);
  for (int axis = 0; axis < count(shape); ++axis) added[axis] = added[axis] - shape[axis];
  return pad(reshape_to(flat, shape), Exprs(shape.size(), 0), added);
}

/// Adds each column's block back into the image, as a sum over the blocks that cover a pixel.
Results columns_to_image(const Call& call) {
  const Shape image = call.sizes(1);
  check_shape("the image", image);
  const Window window = explicit_window(call, full(joined({1, 1}, image), f32, 0), call.sizes(2));
  const Shape places = places_of("Col2Im", image, window);
  const Value blocks =
      reshape_to(call(0, 3), joined(joined({call[0]->shape[0], -1}, window.kernel), places));
  const Shape shape = joined(joined(part_of(blocks->shape, 0, 2), image), window.kernel);
  check_shape("the blocks", shape);
  const Exprs axes = ir::axes_of(shape);
  const int rank = count(image);
  ir::ViewMap map{.indices = joined({axes[0], axes[1]}, part_of(axes, 2 + rank, count(axes))),
                  .fill = ir::number(blocks->dtype, 0)};
  for (int axis = 0; axis < rank; ++axis) {
    const Expr start =
        axes[2 + axis] + window.before[axis] - axes[2 + rank + axis] * window.dilations[axis];
    map.indices.push_back(start / window.strides[axis]);
    map.valid = map.valid & ir::equal(start % window.strides[axis], 0) &
                ir::in_range(map.indices.back(), places[axis]);
  }
  return sum(ir::view(blocks, shape, map), axis_range(2 + rank, count(shape)));
}

constexpr Operator window_table[] = {
    {"Conv",
     [](const Call& call) -> Results {
       return convolve(call, call[0], call[1], call.optional(2));
     }},
    {"ConvTranspose", transposed_convolution},
    {"MaxPool", maximum_pool},
    {"AveragePool",
     [](const Call& call) -> Results {
       return average_pool(call[0], pool_window(call), call.flag("count_include_pad"));
     }},
    {"LpPool", lp_pool},
    {"GlobalAveragePool",
     [](const Call& call) -> Results { return mean(call[0], spatial_axes(call), true); }},
    {"GlobalMaxPool",
     [](const Call& call) -> Results {
       return reduction(Op::maximum, call[0], spatial_axes(call), true);
     }},
    {"GlobalLpPool",
     [](const Call& call) -> Results {
       return lp_total(call, widen(call[0]), spatial_axes(call), true);
     }},
    {"MaxUnpool", unpool},
    {"Col2Im", columns_to_image},
};

}  // namespace

Window window_of(const Call& call, const Value& source, Shape kernel) {
  Window window = explicit_window(call, source, std::move(kernel));
  for (int axis = 0; auto_pad(call) >= same_upper && axis < count(window.kernel); ++axis) {
    const Expr& size = source->shape[2 + axis];
    const int64_t stride = window.strides[axis];
    const Expr covered = (ir::ceil_div(size, stride) - 1) * stride + span_of(window, axis);
    share_padding(window, axis, ir::maximum(covered - size, 0), auto_pad(call) == same_upper);
  }
  return window;
}

Value convolve(const Call& call, const Value& source, const Value& weights, const Value& bias) {
  return with_bias(conv(source, weights, window_of(call, source, spatial_part(weights)),
                        call.integer("group", 1)),
                   bias);
}

Operators window_operators() { return window_table; }

}  // namespace frit::onnx
