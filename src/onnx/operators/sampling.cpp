#include "onnx/operators/sampling.hpp"

#include <limits>

#include "onnx/operators.hpp"
#include "onnx/operators/windows.hpp"

// Operators that read an image at positions which are computed at run time.
namespace frit::onnx {
namespace {

/// One of the pixels along an axis that a position reads. Outside the image it reads zero.
struct Tap {
  Value position;  ///< a whole number, in a float type
  Value weight;
};
using Taps = std::vector<Tap>;

Value size_as(const Expr& size, DType dtype) { return ir::formula({}, ir::cast(size, dtype)); }

Taps linear_taps(const Value& position) {
  const Value low = floor(position);
  return {{low, 1 - (position - low)}, {low + 1, position - low}};
}

/// The weighted pixels at every combination of the spatial axes' taps, each with `shape`.
Values corners(const Value& image, const Shape& shape, const Value& batch, const Value& channel,
               const std::vector<Taps>& axes) {
  struct Corner {
    Values indices;
    Value weight, inside;
  };
  std::vector<Corner> all{{{broadcast_to(astype(batch, i64), shape), broadcast_to(channel, shape)},
                           full({}, image->dtype, 1),
                           full({}, boolean, 1)}};
  for (int axis = 0; axis < count(axes); ++axis) {
    const Expr& size = image->shape[2 + axis];
    // Narrow positions fill twice as many vector lanes.
    const DType type = size->high <= std::numeric_limits<std::int32_t>::max() ? i32 : i64;
    const Value last = size_as(size - 1, type);
    std::vector<Corner> longer;
    for (const Tap& tap : axes[axis]) {
      const Value wanted = astype(tap.position, type);
      const Value index = clip(wanted, 0, last);
      for (Corner corner : all) {
        corner.indices.push_back(astype(broadcast_to(index, shape), i64));
        longer.push_back(
            {corner.indices, corner.weight * tap.weight, corner.inside & equal(index, wanted)});
      }
    }
    all = longer;
  }
  Values terms;
  for (const Corner& corner : all) {
    terms.push_back(where(corner.inside, ir::gather(image, corner.indices) * corner.weight, 0));
  }
  return terms;
}

/// Folds a position back and forth into [low, high].
Value reflect(const Value& position, const Value& low, const Value& high) {
  const Value span = high - low;
  return where(less(0, span), high - abs(remainder(position - low, span * 2) - span), low);
}

Taps grid_taps(const Call& call, const Value& coordinate, const Value& size) {
  const bool aligned = call.flag("align_corners");
  const int padding = call.choice("padding_mode", {"zeros", "border", "reflection"});
  const auto padded = [&](const Value& position) {
    const Value margin = full({}, size->dtype, aligned ? 0 : 0.5);
    if (padding == 0) return position;
    return clip(padding == 1 ? position : reflect(position, -margin, size - 1 + margin), 0,
                size - 1);
  };
  const Value position =
      aligned ? (coordinate + 1) / 2 * (size - 1) : ((coordinate + 1) * size - 1) / 2;
  const int mode = call.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"});
  if (mode < 2) return linear_taps(padded(position));
  if (mode == 2) return {{round(padded(position)), full({}, size->dtype, 1)}};
  Taps taps;
  for (const int offset : {-1, 0, 1, 2}) {
    const Value pixel = floor(position) + offset;
    taps.push_back({padded(pixel), cubic_weight(abs(pixel - position), -0.75)});
  }
  return taps;
}

Results grid_sample(const Call& call) {
  check_rank("input 0", call[0], 3, 6);
  const Value image = widen(call[0]);
  const int rank = image->rank();
  const Value grid = expand_dims(astype(call(1, rank), image->dtype), {1});
  require(grid->shape.back().known() == rank - 2, call, "a coordinate per spatial axis");
  std::vector<Taps> axes;
  for (int axis = 2; axis < rank; ++axis) {
    axes.push_back(grid_taps(call, pick(grid, rank, rank - 1 - axis),
                             size_as(image->shape[axis], image->dtype)));
  }
  const Shape shape = joined(part_of(image->shape, 0, 2), part_of(grid->shape, 2, rank));
  return astype(combine_all(Op::add, corners(image, shape, iota(shape, 0), iota(shape, 1), axes)),
                call[0]->dtype);
}

Results affine_grid(const Call& call) {
  const Shape image = call.sizes(1);
  require(count(image) == 4 || count(image) == 5, call, "the size of a 2-D or 3-D image");
  check_shape("the size", image);
  const Shape spatial = part_of(image, 2, count(image));
  const Value theta = widen(call(0, 3));
  const int axes = count(spatial);
  require(same_shape(part_of(theta->shape, 1, 3), {axes, axes + 1}), call,
          "a matrix with a row per spatial axis, and one column more");
  const auto column = [&](int number) {
    return expand_dims(pick(theta, 2, number), axis_range(1, 1 + axes));
  };
  // Written out, since a contraction gains nothing from tiles at a depth of three.
  Value grid = column(axes);
  for (int axis = 0; axis < axes; ++axis) {
    const Value pixel = along(astype(iota({spatial[axis]}), theta->dtype), 1 + axis, 2 + axes);
    const Value size = size_as(spatial[axis], theta->dtype);
    grid = grid + column(axes - 1 - axis) * (call.flag("align_corners")
                                                 ? pixel * 2 / maximum(size - 1, 1) - 1
                                                 : (pixel * 2 + 1) / size - 1);
  }
  return astype(grid, call[0]->dtype);
}

/// The samples of RoiAlign along one image axis, in [regions, channels, y, x, samples, samples].
struct RegionAxis {
  Taps taps;
  Value samples;  ///< per bin
  Value sampled;  ///< whether a sample is one of the region's
  Value inside;
  Expr most;
};

RegionAxis region_axis(const Call& call, int axis, int64_t bins, DType dtype) {
  constexpr int rank = 6;
  const Name mode = "coordinate_transformation_mode";
  const bool centred =
      call.opset >= 16 && call.choice(mode, {"half_pixel", "output_half_pixel"}) == 0;
  const auto edge = [&](int column) {
    return along(astype(pick(call(1, 2), 1, column), dtype), 0, rank) *
               call.real("spatial_scale", 1) -
           (centred ? 0.5 : 0);
  };
  const Value start = edge(1 - axis);
  const Value length = edge(3 - axis) - start;
  const Value bin = (centred ? length : maximum(length, 1)) / bins;
  const int64_t ratio = bounded("sampling_ratio", call.integer("sampling_ratio", 0), 0);
  RegionAxis result{.most = ratio};
  result.samples = ratio > 0 ? full({}, dtype, static_cast<double>(ratio)) : ceil(bin);
  if (ratio == 0) {
    const Value largest = reduction(Op::maximum, astype(result.samples, i64), axis_range(0, rank));
    result.most = call.length(relu(largest));
  }
  const Value sample = along(astype(iota({result.most}), dtype), 4 + axis, rank);
  const Value position = start + along(astype(iota({bins}), dtype), 2 + axis, rank) * bin +
                         (sample + 0.5) * bin / result.samples;
  const Value size = size_as(call[0]->shape[2 + axis], dtype);
  result.sampled = less(sample, result.samples);
  result.inside = less_equal(-1, position) & less_equal(position, size);
  result.taps = linear_taps(clip(position, 0, size - 1));
  return result;
}

Results roi_align(const Call& call) {
  const Value image = widen(call(0, 4));
  const int64_t height = bounded("output_height", call.integer("output_height", 1), 1, 1 << 15);
  const int64_t width = bounded("output_width", call.integer("output_width", 1), 1, 1 << 15);
  const RegionAxis y = region_axis(call, 0, height, image->dtype);
  const RegionAxis x = region_axis(call, 1, width, image->dtype);
  const Shape shape{call[1]->shape[0], image->shape[1], height, width, y.most, x.most};
  check_shape("the samples", shape);
  const Value images = call.checked("batch index", call[2], image, 0);
  const Values terms =
      corners(image, shape, along(images, 0, count(shape)), iota(shape, 1), {y.taps, x.taps});
  const Value inside = y.inside & x.inside;
  const Value sampled = y.sampled & x.sampled;
  const Value samples = relu(y.samples) * relu(x.samples);
  Value result;
  if (call.choice("mode", {"avg", "max"}) == 0) {
    result = sum(where(inside & sampled, combine_all(Op::add, terms), 0), {4, 5}, true) /
             maximum(samples, 1);
  } else {
    const Value peaks = where(sampled, where(inside, combine_all(Op::maximum, terms), 0),
                              -std::numeric_limits<double>::infinity());
    result = where(less(0, samples), reduction(Op::maximum, peaks, {4, 5}, true), 0);
  }
  return astype(squeeze(result, {4, 5}), call[0]->dtype);
}

/// Samples the input under every tap and place, and contracts that with the weights.
Results deformable_convolution(const Call& call) {
  check_rank("input 0", call[0], 3, 5);
  const Value image = widen(call[0]);
  const int rank = image->rank() - 2;
  const Window window = window_of(call, image, part_of(call(1, rank + 2)->shape, 2, rank + 2));
  const Shape places = places_of("DeformConv", part_of(image->shape, 2, rank + 2), window);
  const int64_t groups = bounded("group", call.integer("group", 1), 1);
  const int64_t sets = bounded("offset_group", call.integer("offset_group", 1), 1);
  const Expr& batch = image->shape[0];
  const Expr depth = image->shape[1] / sets;
  const Shape shape = joined(joined({batch, sets, depth}, window.kernel), places);
  const Shape leading = joined({batch, sets, 1}, window.kernel);
  const Value offsets =
      reshape_to(astype(call[2], image->dtype), joined(joined(leading, {rank}), places));
  std::vector<Taps> axes;
  for (int axis = 0; axis < rank; ++axis) {
    const Value base = iota(shape, 3 + rank + axis) * window.strides[axis] +
                       iota(shape, 3 + axis) * window.dilations[axis] -
                       from_size(window.before[axis]);
    axes.push_back(linear_taps(pick(offsets, count(leading), axis) + base));
  }
  const Value channel = iota(shape, 1) * from_size(depth) + iota(shape, 2);
  Value columns = combine_all(Op::add, corners(image, shape, iota(shape, 0), channel, axes));
  if (call.has(4)) columns = affine(columns, reshape_to(call[4], joined(leading, places)), nullptr);
  const Expr& outputs = call[1]->shape[0];
  require(same_shape({call[1]->shape[1] * groups}, {image->shape[1]}), call,
          "weights for each channel of a group");
  // The channels keep an axis of their own, along which the positions do not change.
  const Expr taps = ir::product(window.kernel);
  const Value product =
      einsum("ngctp,goct->ngop",
             {reshape_to(columns, {batch, groups, -1, taps, ir::product(places)}),
              reshape_to(astype(call[1], image->dtype), {groups, outputs / groups, -1, taps})});
  const Value result = reshape_to(product, joined({batch, outputs}, places));
  return astype(affine(result, nullptr, call.has(3) ? along(call[3], 1, rank + 2) : nullptr),
                call[0]->dtype);
}

constexpr Operator sampling_table[] = {
    {"GridSample", grid_sample},
    {"AffineGrid", affine_grid},
    {"RoiAlign", roi_align},
    {"DeformConv", deformable_convolution},
};

}  // namespace

Value cubic_weight(const Value& distance, double a) {
  const Value near = (distance * (a + 2) - (a + 3)) * distance * distance + 1;
  const Value far = (((distance - 5) * distance + 8) * distance - 4) * a;
  return where(less_equal(distance, 1), near, where(less(distance, 2), far, 0));
}

Operators sampling_operators() { return sampling_table; }

}  // namespace frit::onnx
