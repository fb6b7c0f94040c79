#include "ops/windows.hpp"

#include "ir/traverse.hpp"
#include "ops/pointwise.hpp"
#include "ops/reductions.hpp"
#include "ops/tracing.hpp"
#include "ops/views.hpp"
#include "support/error.hpp"

namespace frit::ops {
namespace {

/// Keeps products of a window's numbers within 64 bits.
constexpr int64_t max_window_number = int64_t{1} << 30;

Shape spatial_part(const Value& source) { return part_of(source->shape, 2, source->rank()); }

/// Appends to `map` the source coordinates under a window, and tests them against the padding.
void slide(ir::ViewMap& map, const Shape& spatial, const Window& window, const Expr* places,
           const Expr* taps) {
  for (int axis = 0; axis < count(spatial); ++axis) {
    const Expr index = places[axis] * window.strides[axis] + taps[axis] * window.dilations[axis] -
                       window.before[axis];
    map.indices.push_back(index);
    const bool padded = window.before[axis]->high > 0 || window.after[axis]->high > 0;
    if (padded || window.ceil_mode) map.valid = map.valid & ir::in_range(index, spatial[axis]);
  }
}

/// How many taps of the window at `place` fall in [low, high).
Expr taps_within(const Window& window, int axis, const Expr& place, const Expr& low,
                 const Expr& high) {
  const Expr start = place * window.strides[axis] - window.before[axis];
  const Expr first = ir::maximum(ir::ceil_div(low - start, window.dilations[axis]), 0);
  return ir::minimum(ir::ceil_div(high - start, window.dilations[axis]), window.kernel[axis]) -
         first;
}

/// Drops the taps of constant weights that meet nothing but padding, as a wide dilation leaves.
Value without_idle_taps(Value weights, const Shape& spatial, const Shape& places, Window& window) {
  if (weights->primitive != ir::Primitive::constant) return weights;
  const ir::Array data = weights->data;
  for (int axis = 0; axis < count(spatial); ++axis) {
    if (!spatial[axis].known() || !places[axis].known() || !window.before[axis].known()) continue;
    const int64_t before = window.before[axis]->low, dilation = window.dilations[axis];
    const int64_t taps = window.kernel[axis]->low;
    const int64_t last_start = (places[axis]->low - 1) * window.strides[axis] - before;
    const int64_t first = last_start >= 0 ? 0 : ceil_div(-last_start, dilation);
    const int64_t end = std::min(taps, floor_div(spatial[axis]->low - 1 + before, dilation) + 1);
    if (end <= first || end - first == taps || !data.is_finite()) continue;
    weights = narrow(weights, 2 + axis, first, end - first);
    window.kernel[axis] = end - first;
    window.before[axis] = before - first * dilation;
  }
  return weights;
}

}  // namespace

Window complete(std::string_view name, const Value& source, Window window) {
  check_rank(name, source, 3, max_rank / 2);
  const std::size_t axes = source->rank() - 2;
  if (window.strides.empty()) window.strides.assign(axes, 1);
  if (window.dilations.empty()) window.dilations.assign(axes, 1);
  if (window.before.empty()) window.before.assign(axes, 0);
  if (window.after.empty()) window.after.assign(axes, 0);
  for (const auto& [what, numbers, least] : {std::tuple{"kernel size", window.kernel, int64_t{1}},
                                             {"stride", ir::to_shape(window.strides), 1},
                                             {"dilation", ir::to_shape(window.dilations), 1},
                                             {"padding", window.before, -max_window_number},
                                             {"padding", window.after, -max_window_number}}) {
    if (numbers.size() != axes) {
      refuse("{}: {} needs one {} per spatial axis, but got {}", name, describe(source), what,
             ir::to_string(numbers));
    }
    for (const Expr& number : numbers) {
      if (number->low > max_window_number || !Tracing::expect(ir::less_equal(least, number))) {
        refuse("{}: the {} {} is out of range", name, what, ir::to_string(numbers));
      }
    }
  }
  return window;
}

void check_groups(std::string_view name, const Value& source, const Value& weights, int64_t groups,
                  bool transposed) {
  check_rank(name, source, 3, max_rank / 2);
  if (weights->rank() != source->rank() || groups < 1 || groups > max_window_number ||
      (weights->shape[0] % groups).known() != 0 ||
      !same_size(source->shape[1], transposed ? weights->shape[0] : weights->shape[1] * groups)) {
    refuse("{}: the weights {} do not fit the input {} with {} group(s)", name, describe(weights),
           describe(source), groups);
  }
}

Expr span_of(const Window& window, int axis) {
  return (window.kernel[axis] - 1) * window.dilations[axis] + 1;
}

Shape places_of(std::string_view name, const Shape& spatial, const Window& window) {
  Shape places;
  for (int axis = 0; axis < count(spatial); ++axis) {
    const int64_t stride = window.strides[axis];
    const Expr leading = spatial[axis] + window.before[axis];
    const Expr room = leading + window.after[axis] - span_of(window, axis);
    // A window that overhangs must still start before the trailing padding.
    const Expr number = window.ceil_mode ? ir::minimum(ir::ceil_div(room, stride) + 1,
                                                       ir::ceil_div(leading, stride))
                                         : room / stride + 1;
    if (number != spatial[axis] &&
        !Tracing::expect(ir::less(0, number) | ir::equal(spatial[axis], 0))) {
      refuse("{}: the kernel {} is larger than the padded input {}", name,
             ir::to_string(window.kernel), ir::to_string(spatial));
    }
    places.push_back(ir::maximum(number, 0));
  }
  check_shape(name, places);
  return places;
}

Value sliding_windows(const Value& source, const Window& window, const Expr& fill) {
  const Shape spatial = spatial_part(source);
  const Shape shape = joined(
      joined(part_of(source->shape, 0, 2), places_of("pool", spatial, window)), window.kernel);
  check_shape("pool", shape);
  const Exprs axes = ir::axes_of(shape);
  ir::ViewMap map{.indices = {axes[0], axes[1]}, .fill = fill};
  slide(map, spatial, window, &axes[2], &axes[source->rank()]);
  return ir::view(source, shape, map);
}

Value conv(const Value& source, const Value& weights, Window window, int64_t groups) {
  check_groups("conv", source, weights, groups, false);
  window.kernel = spatial_part(weights);
  window = complete("conv", source, window);
  const DType common = promote("conv", source->dtype, weights->dtype);
  const DType dtype = is_fp8(common) ? f32 : common;
  if (dtype == boolean) refuse("conv: is not defined for bool; convert the operands first");
  const Shape spatial = spatial_part(source);
  const Shape places = places_of("conv", spatial, window);
  const Value taps = without_idle_taps(weights, spatial, places, window);
  const Expr& batch = source->shape[0];
  const Expr& depth = weights->shape[1];
  const Shape group = groups > 1 ? Shape{groups} : Shape{};
  const Shape outputs = joined(group, {weights->shape[0] / groups});
  const Shape outer = joined(joined({batch}, outputs), places);
  const Shape inner = joined({depth}, window.kernel);
  const Shape joint = joined(outer, inner);

  const Exprs axes = ir::axes_of(joint);
  ir::ViewMap map{.indices = part_of(axes, 0, count(outputs)), .fill = ir::number(dtype, 0)};
  map.indices.push_back(axes[outer.size()]);
  slide(map, spatial, window, &axes[1 + outputs.size()], &axes[outer.size() + 1]);
  const Value grouped =
      reshape_to(astype(source, dtype), joined(joined({batch}, group), joined({depth}, spatial)));
  const Value spread =
      ir::reshape(astype(taps, dtype), joined(joined(outputs, Shape(places.size(), 1)), inner));
  const Value result = ir::contract(ir::view(grouped, joint, map), broadcast_to(spread, joint),
                                    axis_range(count(outer), count(joint)));
  return reshape_to(result, joined({batch, weights->shape[0]}, places));
}

Value max_pool(const Value& source, const Window& window) {
  if (is_fp8(source->dtype)) return max_pool(widen(source), window);
  const Value windows = sliding_windows(source, complete("max_pool", source, window),
                                        ir::identity(Op::maximum, source->dtype));
  return reduction(Op::maximum, windows, axis_range(source->rank(), windows->rank()));
}

Value average_pool(const Value& source, const Window& given, bool count_padding) {
  const Window window = complete("average_pool", source, given);
  const Value wide = widen(source);
  const Value windows = sliding_windows(wide, window, ir::number(wide->dtype, 0));
  const Value total = sum(windows, axis_range(source->rank(), windows->rank()));
  const Exprs places = ir::axes_of(total->shape);
  Expr taps = 1;
  for (int axis = 0; axis < count(window.kernel); ++axis) {
    const Expr low = count_padding ? -window.before[axis] : 0;
    const Expr high = source->shape[2 + axis] + (count_padding ? window.after[axis] : 0);
    taps = taps * taps_within(window, axis, places[2 + axis], low, high);
  }
  return astype(total / ir::formula(total->shape, ir::cast(taps, wide->dtype)),
                float_type(source->dtype));
}

}  // namespace frit::ops
