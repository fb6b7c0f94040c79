#include "schedule/gpu/convolution_input.hpp"

#include <algorithm>
#include <tuple>
#include <utility>

#include "schedule/common/axis_lists.hpp"
#include "schedule/common/padded_load.hpp"
#include "schedule/gpu/operand.hpp"

namespace frit::schedule::gpu {
namespace {

using ir::Expr;
using ir::Exprs;

/// The dimension of the left operand that is indexed by the longest inner axis alone, or -1.
int channel_dimension(const Expr& left, const Exprs& inner) {
  if (left->op != ir::Op::load || inner.size() < 2) return -1;
  const Exprs indices = indices_of(left);
  int best = -1;
  for (int d = 0; d < count(indices); ++d) {
    const bool is_channel = std::ranges::count(inner, indices[d]) > 0;
    if (is_channel && (best < 0 || indices[d]->high > indices[best]->high)) best = d;
  }
  return best;
}

/// The guards of `load` without those that keep `index` below `size`, if no other uses its axes.
std::optional<Expr> other_guards(const Expr& load, const Expr& index, const Expr& size) {
  const Exprs bounds = ir::conjuncts(ir::in_range(index, size));
  Expr rest = ir::truth(true);
  for (const Expr& guard : ir::conjuncts(load->args[0])) {
    if (std::ranges::count(bounds, guard) == 0) rest = rest & guard;
  }
  if ((rest->uses & index->uses & ir::uses_axes) != 0) return {};
  return rest;
}

/// How overlapping windows move along the last of a convolution's rows.
struct Slide {
  int dimension = 0;  ///< of the input
  Expr tap, first;
  int64_t stride = 1;
  Exprs indices;  ///< of the load, with 0 in that dimension
  Expr guards;    ///< of the load, but for those of that dimension

  /// The positions that a copy needs, each of `stride` elements, so that the last window fits.
  [[nodiscard]] Expr positions(const Expr& place) const {
    return place->extent + ceil_div(tap->extent->high, stride);
  }
};

std::optional<Slide> find_slide(const Expr& left, const Exprs& rows, const Exprs& inner,
                                const ir::Buffers& buffers) {
  if (left->op != ir::Op::load || rows.empty() || !size_of(inner).known()) return {};
  const Expr& place = rows.back();
  Exprs indices = indices_of(left);
  const auto moves = [&](const Expr& index) { return ir::depends_on(index, place); };
  const auto found = std::ranges::find_if(indices, moves);
  if (found == indices.end()) return {};
  const auto dimension = static_cast<int>(found - indices.begin());
  const Expr index = std::exchange(*found, 0);
  const Exprs taps = used_by(index, inner);
  if (taps.size() != 1) return {};
  const int64_t stride = ir::stride_of(index, place).value_or(0).known().value_or(0);
  const Expr first = index - place * stride - taps[0];
  const std::optional<Expr> guards = other_guards(left, index, buffers[left->id].shape[dimension]);
  if (!guards || !first.known() || stride < 1 || stride >= taps[0]->extent->high ||
      (ir::axis_mask(indices) & ir::axis_mask({index})) != 0 ||
      ir::axis_mask({left}) != ir::axis_mask(joined(rows, inner))) {
    return {};
  }
  return Slide{dimension, taps[0], first, stride, indices, *guards};
}

/// One column of a window as a flat range. Its last axis is padded so that a thread can copy a
/// vector of it, and the whole so that each window starts on a chunk.
class Column {
 public:
  Column(Exprs axes, int64_t stride, int multiple) : axes_(std::move(axes)) {
    const auto padded = [](const Expr& axis) { return round_up(axis->extent->high, 4); };
    std::ranges::stable_sort(axes_, std::greater(), [&](const Expr& axis) {
      return static_cast<double>(padded(axis)) / static_cast<double>(axis->extent->high);
    });
    extents_ = ir::extents_of(axes_);
    if (!axes_.empty()) extents_.back() = padded(axes_.back());
    size_ = ir::product(extents_)->high;
    while (size_ * stride % multiple != 0) size_ += axes_.empty() ? 1 : extents_.back()->high;
  }

  [[nodiscard]] int64_t size() const { return size_; }
  /// The axes at a position among adjacent columns.
  [[nodiscard]] ir::Bindings at(const Expr& position) const {
    return ir::bind(axes_, ir::unflatten(position % size_, extents_));
  }
  [[nodiscard]] Expr is_real(const Expr& position) const {
    const Expr inside = ir::less(position % size_, ir::product(extents_));
    if (axes_.empty()) return inside;
    return inside & ir::less(position % extents_.back(), axes_.back()->extent);
  }

 private:
  Exprs axes_, extents_;
  int64_t size_ = 1;
};

}  // namespace

std::optional<Sum> copy_channels_last(const Sum& sum, DType dtype, ir::Program& program,
                                      std::vector<ir::Kernel>& kernels) {
  const PaddedLoad input(sum.left);
  const Expr& left = input.load;
  const int channel = channel_dimension(left, sum.inner);
  if (channel < 0) return {};
  const ir::Shape original = program.buffers[left->id].shape;
  ir::Shape shape = original;
  const Expr channels = shape[channel];
  if (channels->high < instruction_depth) return {};
  const int multiple = elements_in(chunk, dtype);
  shape[channel] = ir::ceil_div(channels, multiple) * multiple;
  Exprs indices = indices_of(left);
  Exprs firsts(shape.size(), 0);
  Expr guard = left->args[0];
  // The copy engine pads only with zeros, so any other padding is a part of the copy.
  if (left != sum.left) {
    const auto spans = input.spans(original);
    if (!spans || !ir::in_range(indices[channel], channels).is_true()) return {};
    guard = ir::truth(true);
    for (int d = 0; d < count(shape); ++d) {
      if (d == channel) continue;
      std::tie(firsts[d], shape[d]) = (*spans)[d];
      indices[d] = indices[d] - firsts[d];
      guard = guard & ir::in_range(indices[d], shape[d]);
    }
  }
  Exprs axes = ir::axes_of(shape), source;
  Expr inside = ir::truth(true);
  for (int d = 0; d < count(shape); ++d)
    inside = inside & ir::in_range(source.emplace_back(axes[d] + firsts[d]), original[d]);
  const Expr element = input.at(source, inside);
  for (Exprs* list : {&axes, &indices}) {
    std::rotate(list->begin() + channel, list->begin() + channel + 1, list->end());
  }
  const int copy = ir::materialize(program, kernels, axes, element, stored_type(left, dtype));
  return Sum{ir::load(copy, left->dtype, indices, guard), sum.right,
             sorted_by_stride(sum.inner, program.buffers[copy].offset(indices))};
}

std::optional<Sum> copy_window_rows(const Sum& sum, const Exprs& rows, DType dtype, int free_axis,
                                    ir::Program& program, std::vector<ir::Kernel>& kernels) {
  const PaddedLoad input(sum.left);
  const Expr& left = input.load;
  const std::optional<Slide> slide = find_slide(left, rows, sum.inner, program.buffers);
  if (!slide) return {};
  const Expr& tap = slide->tap;
  const int64_t stride = slide->stride, width = tap->extent->high;

  Exprs others = sum.inner;
  std::erase(others, tap);
  const int in_panel = elements_in(panel, dtype);
  const Column column(others, stride, elements_in(chunk, dtype));
  const int64_t depth = size_of(others)->high;
  const int64_t padded = column.size();
  if (padded * stride >= round_up(depth * width, elements_in(instruction_depth, dtype)) ||
      ceil_div(padded * width, in_panel) > 2 * ceil_div(depth * width, in_panel)) {
    return {};  // a copy of the windows themselves is as good
  }

  ir::Shape shape = ir::extents_of(rows);
  shape.back() = slide->positions(rows.back());
  const Exprs axes = ir::axes_of(joined(shape, {stride * padded}));
  ir::Bindings source = column.at(axes.back());
  for (int i = 0; i + 1 < count(rows); ++i) source[rows[i]] = axes[i];
  Exprs indices = ir::substitute(slide->indices, source);
  Expr& along = indices[slide->dimension];
  along = axes[count(rows) - 1] * stride + axes.back() / padded + slide->first;
  const Expr inside = ir::substitute(slide->guards, source) & column.is_real(axes.back()) &
                      ir::in_range(along, program.buffers[left->id].shape[slide->dimension]);
  const int copy =
      ir::materialize(program, kernels, axes, input.at(indices, inside), stored_type(left, dtype));
  program.buffers[copy].shape.back() = width * padded;

  const Expr run = ir::axis(free_axis, width * padded);
  const Expr is_real = column.is_real(run);
  ir::Bindings weight = column.at(run);
  weight[tap] = run / padded;
  const Expr right = ir::guard_loads(ir::substitute(sum.right, weight), is_real);
  return Sum{ir::load(copy, left->dtype, joined(rows, {run})),
             ir::select(is_real, right, ir::number(right->dtype, 0)),
             {run}};
}

std::optional<Sum> copy_window_lines(const Sum& sum, const Exprs& rows, DType dtype, int free_axis,
                                     ir::Program& program, std::vector<ir::Kernel>& kernels) {
  const Expr& left = sum.left;
  const std::optional<Slide> slide = find_slide(left, rows, sum.inner, program.buffers);
  const int across = channel_dimension(left, sum.inner);
  if (!slide || across < 0 || across == slide->dimension) return {};
  const Expr channel = slide->indices[across];
  const int64_t width = slide->tap->extent->high;
  int64_t padded = channel->extent->high;
  while (padded * slide->stride % elements_in(chunk, dtype) != 0) ++padded;
  if (padded * width > elements_in(panel, dtype) || ir::depends_on(slide->guards, channel))
    return {};

  const ir::Shape original = program.buffers[left->id].shape;
  std::vector<int> kept;
  Exprs shape, indices;
  for (int d = 0; d < count(original); ++d) {
    if (d == across || d == slide->dimension) continue;
    kept.push_back(d);
    shape.push_back(original[d]);
    indices.push_back(slide->indices[d]);
  }
  const Exprs axes =
      ir::axes_of(joined(shape, {slide->positions(rows.back()), padded * slide->stride}));
  Exprs source(original.size());
  for (int i = 0; i < count(kept); ++i) source[kept[i]] = axes[i];
  source[across] = axes.back() % padded;
  Expr& along = source[slide->dimension];
  along = axes[kept.size()] * slide->stride + axes.back() / padded + slide->first;
  const Expr inside =
      ir::in_range(along, original[slide->dimension]) & less(source[across], channel->extent);
  const int copy =
      ir::materialize(program, kernels, axes, ir::load(left->id, left->dtype, source, inside),
                      stored_type(left, dtype));
  program.buffers[copy].shape.back() = width * padded;

  const Expr run = ir::axis(free_axis, width * padded);
  const Expr is_real = less(run % padded, channel->extent);
  const Expr right = ir::guard_loads(
      ir::substitute(sum.right, {{slide->tap, run / padded}, {channel, run % padded}}), is_real);
  Exprs inner = sum.inner;
  std::erase_if(inner, [&](const Expr& axis) { return axis == slide->tap || axis == channel; });
  return Sum{ir::load(copy, left->dtype, joined(indices, {rows.back(), run}), slide->guards),
             ir::select(is_real, right, ir::number(right->dtype, 0)), joined(inner, {run})};
}

}  // namespace frit::schedule::gpu
