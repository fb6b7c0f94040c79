#include "kernel/gpu/convolution_input.hpp"

#include <algorithm>

#include "kernel/gpu/axes.hpp"
#include "kernel/gpu/operand.hpp"

namespace frit::kernel::gpu {
namespace {

using ir::Expr;
using ir::Exprs;

Exprs indices_of(const Expr& load) { return {load->args.begin() + 1, load->args.end()}; }

/// The dimension of the left operand that is indexed by the longest inner axis alone, or -1.
int channel_dimension(const Sum& sum) {
  if (sum.left->op != ir::Op::load || sum.inner.size() < 2) return -1;
  const Exprs indices = indices_of(sum.left);
  int best = -1;
  for (int d = 0; d < count(indices); ++d) {
    const bool is_channel = std::ranges::count(sum.inner, indices[d]) > 0;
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

}  // namespace

std::optional<Sum> copy_channels_last(const Sum& sum, DType dtype, ir::Program& program,
                                      std::vector<ir::Kernel>& kernels) {
  const int channel = channel_dimension(sum);
  if (channel < 0) return {};
  const Expr& left = sum.left;
  ir::Shape shape = program.buffers[left->id].shape;
  const Expr channels = shape[channel];
  if (channels->high < instruction_depth) return {};
  shape[channel] = ir::ceil_div(channels, chunk) * chunk;
  Exprs axes = ir::axes_of(shape);
  const Expr element = ir::load(left->id, left->dtype, axes, ir::less(axes[channel], channels));
  Exprs indices = indices_of(left);
  for (Exprs* list : {&axes, &indices}) {
    std::rotate(list->begin() + channel, list->begin() + channel + 1, list->end());
  }
  const int copy = ir::materialize(program, kernels, axes, element, dtype);
  return Sum{ir::load(copy, left->dtype, indices, left->args[0]), sum.right,
             sorted_by_stride(sum.inner, program.buffers[copy].offset(indices))};
}

std::optional<Sum> copy_window_rows(const Sum& sum, DType dtype, int free_axis,
                                    ir::Program& program, std::vector<ir::Kernel>& kernels) {
  const int channel = channel_dimension(sum);
  if (channel < 0) return {};
  const Expr& left = sum.left;
  const ir::Shape source = program.buffers[left->id].shape;
  Exprs indices = indices_of(left);
  const Expr slide = indices.back();
  const Expr depth = indices[channel];
  const Exprs taps = used_by(slide, sum.inner);
  Exprs places = ir::collect({slide}, ir::Op::axis);
  if (taps.size() != 1 || places.size() != 2) return {};
  std::erase(places, taps[0]);
  const Expr stride = ir::stride_of(slide, places[0]).value_or(0);
  const Expr first = slide - places[0] * stride - taps[0];
  const Expr& width = taps[0]->extent;
  const std::optional<Expr> guards = other_guards(left, slide, source.back());
  if (!guards || !first.known() || !stride.known() || !width.known() || !depth->extent.known() ||
      stride->low < 1 || stride->low >= width->low) {
    return {};
  }
  int64_t pixel = depth->extent->low;  // padded, so that each window starts on a chunk
  while (pixel * stride->low % chunk != 0) ++pixel;
  indices.pop_back();
  indices.erase(indices.begin() + channel);
  const Exprs merged{depth, taps[0]};
  if (pixel * width->low > panel ||
      ((ir::axis_mask(indices) | (*guards)->uses) & ir::axis_mask(merged)) != 0) {
    return {};
  }

  ir::Shape shape(source.begin(), source.end() - 1);
  shape.erase(shape.begin() + channel);
  const int others = count(shape);
  const Exprs axes =
      ir::axes_of(joined(shape, {places[0]->extent + ir::ceil_div(width, stride), stride * pixel}));
  const Expr column = axes[others] * stride + axes.back() / pixel + first;
  Exprs from(axes.begin(), axes.begin() + others);
  from.insert(from.begin() + channel, axes.back() % pixel);
  const Expr inside = ir::less(from[channel], depth->extent) & ir::in_range(column, source.back());
  const Expr element = ir::load(left->id, left->dtype, joined(from, {column}), inside);
  const int copy = ir::materialize(program, kernels, axes, element, dtype);
  program.buffers[copy].shape.back() = width * pixel;

  const Expr run = ir::axis(free_axis, width * pixel);
  const Expr is_real = ir::less(run % pixel, depth->extent);
  const Expr right = ir::substitute(sum.right, ir::bind(merged, {run % pixel, run / pixel}));
  Exprs inner = sum.inner;
  for (const Expr& axis : merged) std::erase(inner, axis);
  return Sum{ir::load(copy, left->dtype, joined(indices, {places[0], run}), *guards),
             ir::select(is_real, ir::guard_loads(right, is_real), ir::number(right->dtype, 0)),
             joined(inner, {run})};
}

}  // namespace frit::kernel::gpu
