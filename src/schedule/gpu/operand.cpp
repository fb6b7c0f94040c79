#include "schedule/gpu/operand.hpp"

#include <algorithm>
#include <cmath>

#include "ir/reach.hpp"
#include "schedule/common/axis_lists.hpp"
#include "schedule/gpu/block.hpp"

namespace frit::schedule::gpu {
namespace {

using ir::Expr;
using ir::Exprs;

constexpr int max_rank = 5;
constexpr int64_t max_size = (int64_t{1} << 31) - 1024;  // coordinates are 32 bits, and overshoot

Expr at_origin(const Expr& expr, const Exprs& axes) {
  return ir::substitute(expr, ir::bind(axes, Exprs(axes.size(), 0)));
}

bool is_size(const Expr& expr) { return (expr->uses & ~ir::uses_symbol) == 0; }
bool is_aligned(const Expr& bytes) { return is_size(bytes) && bytes->divisor % vector_bytes == 0; }
int64_t element_bytes(const ir::Buffer& buffer) {
  return static_cast<int64_t>(size_of(buffer.dtype));
}

bool is_plain_load(const Expr& element, DType dtype, const ir::Buffers& buffers) {
  return element->op == ir::Op::load && buffers[element->id].dtype == stored_type(element, dtype) &&
         size_of(buffers[element->id].dtype) == size_of(dtype) &&
         buffers[element->id].alignment >= chunk * half_bytes;
}

/// The guard keeps a narrow size well below its ceiling.
int64_t largest_of(const Expr& size) {
  return size->is_open_above() && size->ceiling == ir::narrow_ceiling ? ir::narrow_reach
                                                                      : size->high;
}

/// The stride of `axes` taken as one. For no axes any aligned stride would do.
std::optional<Expr> merged_stride(const Expr& offset, const Exprs& axes) {
  if (axes.empty()) return vector_bytes;
  std::optional<Expr> stride = ir::stride_of(offset, axes.back());
  if (!stride || offset != at_origin(offset, axes) + position_of(axes) * *stride) return {};
  return stride;
}

/// `size` and `stride` count the elements of `buffer`.
bool add_dimension(Operand& operand, const ir::Buffer& buffer, const Expr& size,
                   const Expr& stride) {
  const bool first = operand.map.sizes.empty();
  const int together = first ? per_cell(buffer.dtype) : 1;
  const Expr bytes = stride * element_bytes(buffer);
  operand.map.sizes.push_back(
      ir::maximum(first ? size * element_bytes(buffer) / half_bytes : size, 1));
  operand.map.rounds_to_tf32 = buffer.dtype == f32;
  if (!first) operand.map.strides.push_back(bytes);
  return largest_of(size) <= max_size && count(operand.map.sizes) <= max_rank &&
         size->divisor % together == 0 &&
         (first ? stride.known() == 1 : is_aligned(bytes) && stride->low >= 0 && stride->high > 0);
}

/// One dimension of a convolution's input, read at stride * row + dilation * tap + first.
struct Slide {
  Expr row = 0, tap = 0;  ///< axes, or 0
  int64_t stride = 1, dilation = 1, first = 0;
  int dimension = 0;
};

std::optional<Slide> slide_of(const Expr& index, const MatrixAxes& axes) {
  const Exprs rows = used_by(index, axes.rows);
  const Exprs taps = used_by(index, axes.taps);
  if (rows.size() > 1 || taps.size() > 1) return {};
  const auto step = [&](const Expr& axis) {
    return ir::stride_of(index, axis).value_or(0).known().value_or(0);
  };
  Slide slide;
  if (!rows.empty()) slide.stride = step(slide.row = rows[0]);
  if (!taps.empty()) slide.dilation = step(slide.tap = taps[0]);
  const auto first = (index - slide.row * slide.stride - slide.tap * slide.dilation).known();
  constexpr int max_stride = 8;
  if (!first || slide.stride < 1 || slide.stride > max_stride || slide.dilation < 1) return {};
  slide.first = *first;
  return slide;
}

bool add_window(Operand& operand, const Slide& slide, const ir::Buffer& buffer, int windows) {
  const Expr positions = ir::extents_of({slide.row})[0];
  const Expr& size = buffer.shape[slide.dimension];
  const auto last = (slide.first + (positions - 1) * slide.stride - (size - 1)).known();
  // The windows of a map share 16 bits for each corner and for the taps.
  constexpr int corner_bits = 16;
  const int64_t limit = int64_t{1} << (corner_bits / windows - 1);
  const Expr reach = slide.tap * slide.dilation;
  if (!last || std::min(slide.first, *last) < -limit || std::max(slide.first, *last) >= limit ||
      reach->high >= 2 * limit) {
    return false;
  }
  operand.map.windows.push_back(
      {static_cast<int>(slide.stride), static_cast<int>(slide.first), static_cast<int>(*last)});
  operand.taps.push_back(reach);
  operand.positions.insert(operand.positions.begin(), positions);
  return add_dimension(operand, buffer, size, buffer.strides[slide.dimension]);
}

}  // namespace

Expr cells_of(const Exprs& channels, DType dtype) {
  return ir::ceil_div(size_of(channels) * static_cast<int64_t>(size_of(dtype)), half_bytes);
}

int tile_width(const Exprs& channels, DType dtype) {
  return !is_half(dtype) && cells_of(channels, dtype)->high <= panel / 2 ? panel / 2 : panel;
}

std::optional<Operand> describe_matrix(const Expr& element, const MatrixAxes& axes, DType dtype,
                                       const ir::Buffers& buffers) {
  if (!is_plain_load(element, dtype, buffers) || !element->args[0].is_true()) return {};
  const ir::Buffer& buffer = buffers[element->id];
  const Expr offset = buffer.offset(indices_of(element));
  const auto rows = merged_stride(offset, axes.rows);
  const auto channels = merged_stride(offset, axes.channels);
  const Expr origin = at_origin(offset, joined(joined(axes.batch, axes.rows), axes.channels)) *
                      element_bytes(buffer);
  if (!axes.taps.empty() || !rows || !channels || !is_aligned(origin)) return {};

  Operand operand{.map = {.argument = element->id, .offset = origin},
                  .transposed = channels->known() != 1};
  // Tensor cores transpose only 16-bit elements.
  if (operand.transposed && !is_half(dtype)) return {};
  std::array dimensions{std::pair(size_of(axes.channels), *channels),
                        std::pair(size_of(axes.rows), *rows)};
  if (operand.transposed) std::swap(dimensions[0], dimensions[1]);
  for (const auto& [size, stride] : dimensions) {
    if (!add_dimension(operand, buffer, size, stride)) return {};
  }
  Exprs batch = used_by(offset, axes.batch);
  while (!batch.empty()) {
    auto first = batch.begin();
    while (first + 1 != batch.end() && !merged_stride(offset, {first, batch.end()})) ++first;
    const Exprs run(first, batch.end());
    const auto stride = merged_stride(offset, run);
    if (!stride || !add_dimension(operand, buffer, size_of(run), *stride)) return {};
    operand.batch.push_back(position_of(run));
    batch.erase(first, batch.end());
  }
  return operand;
}

std::optional<Operand> describe_windows(const Expr& element, const MatrixAxes& axes, DType dtype,
                                        const ir::Buffers& buffers) {
  if (!is_plain_load(element, dtype, buffers)) return {};
  const ir::Buffer& buffer = buffers[element->id];
  Exprs indices = indices_of(element);
  std::vector<Slide> slides;
  Exprs rows, taps;
  Expr inside = ir::truth(true);
  for (int d = 0; d < count(indices); ++d) {
    if (used_by(indices[d], joined(axes.rows, axes.taps)).empty()) continue;
    std::optional<Slide> slide = slide_of(indices[d], axes);
    if (!slide) return {};
    slide->dimension = d;
    slides.push_back(*slide);
    if (slide->row->op == ir::Op::axis) rows.push_back(slide->row);
    if (slide->tap->op == ir::Op::axis) taps.push_back(slide->tap);
    inside = inside & ir::in_range(indices[d], buffer.shape[d]);
    indices[d] = 0;
  }
  // The copy engine gives zeros outside the buffer and nowhere else.
  const Exprs guards = ir::conjuncts(element->args[0]);
  if (slides.empty() || rows != axes.rows || !std::ranges::is_permutation(taps, axes.taps) ||
      !std::ranges::is_permutation(guards, ir::conjuncts(inside))) {
    return {};
  }
  const Expr offset = buffer.offset(indices);
  const Exprs groups = used_by(offset, axes.batch);
  const Expr origin = at_origin(offset, joined(groups, axes.channels)) * element_bytes(buffer);
  const auto channels = merged_stride(offset, axes.channels);
  Operand operand{.map = {.argument = element->id, .offset = origin}};
  if (!channels || !is_aligned(origin) ||
      !add_dimension(operand, buffer, size_of(axes.channels), *channels)) {
    return {};
  }
  const Slide& top = slides[0];
  // Groups take the place of the images, which then count as one more dimension of space.
  const bool has_images =
      groups.empty() && slides.size() > 1 && top.tap.known() && top.stride == 1 && top.first == 0;
  const int windows = count(slides) - (has_images ? 1 : 0);
  if (windows + 2 > max_rank) return {};
  for (int i = 1; i <= windows; ++i) {
    if (!add_window(operand, slides[count(slides) - i], buffer, windows)) return {};
  }
  const Expr images = has_images ? top.row->extent : 1;
  operand.positions.insert(operand.positions.begin(), images);
  if (!groups.empty()) {
    const auto stride = merged_stride(offset, groups);
    operand.batch = {position_of(groups)};
    if (!stride || !add_dimension(operand, buffer, size_of(groups), *stride)) return {};
    return operand;
  }
  const Expr image_stride = buffer.strides[top.dimension];
  if (!add_dimension(operand, buffer, images,
                     has_images ? image_stride : image_stride * buffer.shape[top.dimension])) {
    return {};
  }
  return operand;
}

std::optional<Operand> describe_transposed_windows(const Expr& element, const MatrixAxes& axes,
                                                   DType dtype, const ir::Buffers& buffers) {
  if (!is_half(dtype) || !axes.taps.empty() || axes.rows.empty() || axes.channels.empty() ||
      axes.batch.size() > 1 || !axes.rows.back()->extent.known() ||
      axes.rows.back()->extent->low % panel != 0)
    return {};
  // A batch axis can only be the parts of the positions, or of the first of their axes.
  Exprs positions = joined(axes.batch, axes.channels);
  Expr whole = element;
  if (!axes.batch.empty()) {
    const Expr &part = axes.batch[0], &within = axes.channels[0];
    const Expr joint = ir::axis(part->id, part->extent * within->extent);
    const Expr merged = ir::substitute(element, {{part, 0}, {within, joint}});
    if (ir::substitute(merged, {{joint, part * within->extent + within}}) == element) {
      whole = merged;
      positions.erase(positions.begin());
      positions[0] = joint;
    }
  }
  const Exprs taps(axes.rows.begin(), axes.rows.end() - 1);
  std::optional<Operand> operand =
      describe_windows(whole, {{}, positions, taps, {axes.rows.back()}}, dtype, buffers);
  if (!operand) return {};
  operand->transposed = true;
  operand->tap_axes = taps;
  operand->first_position = position_of(axes.batch) * size_of(axes.channels);
  return operand;
}

std::optional<Operand> describe(const Expr& element, const MatrixAxes& axes, DType dtype,
                                const ir::Buffers& buffers) {
  if (auto matrix = describe_matrix(element, axes, dtype, buffers)) return matrix;
  if (auto windows = describe_windows(element, axes, dtype, buffers)) return windows;
  return describe_transposed_windows(element, axes, dtype, buffers);
}

bool fits_coordinates(std::initializer_list<Exprs> dimensions) {
  return std::ranges::all_of(
      dimensions, [](const Exprs& axes) { return largest_of(size_of(axes)) <= max_size - panel; });
}

Expr pack(ir::Program& program, std::vector<ir::Kernel>& kernels, const Expr& element,
          const MatrixAxes& axes, DType dtype, Padding padding) {
  const Exprs batch = used_by(element, axes.batch);
  const auto padded = [](const Exprs& part, int multiple) {
    return ir::ceil_div(size_of(part), multiple) * multiple;
  };
  Exprs shape =
      joined({size_of(batch), padded(axes.rows, padding.rows)}, ir::extents_of(axes.taps));
  shape.push_back(padded(axes.channels, elements_in(padding.channels, dtype)));
  const Exprs targets = ir::axes_of(shape);
  Point point = advance(advance({}, batch, targets[0]), axes.rows, targets[1]);
  point = advance(point, axes.channels, targets.back());
  for (int i = 0; i < count(axes.taps); ++i) point.bindings[axes.taps[i]] = targets[2 + i];
  const Expr inside = ir::guard_loads(ir::substitute(element, point.bindings), point.valid);
  const Expr value = ir::select(point.valid, inside, ir::number(element->dtype, 0));
  const int buffer = ir::materialize(program, kernels, targets, value, stored_type(element, dtype));

  Exprs indices = joined({position_of(batch), position_of(axes.rows)}, axes.taps);
  indices.push_back(position_of(axes.channels));
  return ir::load(buffer, element->dtype, indices);
}

Operand describe_packed(const Expr& load, const ir::Buffers& buffers) {
  const ir::Buffer& buffer = buffers[load->id];
  Operand operand{.map = {.argument = load->id, .offset = 0}};
  add_dimension(operand, buffer, buffer.strides[1], 1);
  add_dimension(operand, buffer, buffer.shape[1], buffer.strides[1]);
  if (buffer.shape[0].known() != 1) {
    add_dimension(operand, buffer, buffer.shape[0], buffer.strides[0]);
    operand.batch.push_back(load->args[1]);
  }
  return operand;
}

MatrixAxes left_axes(const ir::Kernel& kernel, int taps) {
  const ir::ContractionAxes axes = ir::contraction_axes(kernel);
  const auto split = kernel.inner.begin() + taps;
  return {axes.batch, axes.rows, {kernel.inner.begin(), split}, {split, kernel.inner.end()}};
}

MatrixAxes right_axes(const ir::Kernel& kernel, int taps) {
  MatrixAxes axes = left_axes(kernel, taps);
  axes.rows = ir::contraction_axes(kernel).columns;
  return axes;
}

Expr move_scale(Expr& operand, Expr result) {
  const auto is_scale = [](const Expr& expr) {
    return expr->op == ir::Op::constant && is_float(expr->dtype) &&
           std::isnormal(expr->scalar.real);
  };
  while (operand->op == ir::Op::multiply || operand->op == ir::Op::divide) {
    const int place = operand->op == ir::Op::multiply && is_scale(operand->args[0]) ? 0 : 1;
    if (!is_scale(operand->args[place])) break;
    result = ir::apply(operand->op, {result, operand->args[place]});
    operand = Expr(operand->args[1 - place]);
  }
  return result;
}

}  // namespace frit::schedule::gpu
