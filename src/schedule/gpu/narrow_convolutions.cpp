#include <algorithm>

#include "schedule/common/axis_lists.hpp"
#include "schedule/gpu/scheduling.hpp"

namespace frit::schedule::gpu {
namespace {

using ir::Expr;
using ir::Exprs;

constexpr int64_t column_multiple = 8;

/// The dimension of the input that holds the channels of a convolution that suits the pass, or -1.
int channel_dimension(const ir::Kernel& kernel, const ir::Buffers& buffers) {
  constexpr int64_t fewest_channels = 16, least_work = 1 << 22;
  const bool is_sum = kernel.pattern == ir::Pattern::contraction ||
                      (kernel.pattern == ir::Pattern::reduce && kernel.reductions.size() == 1 &&
                       kernel.reductions[0].op == ir::Op::add && !kernel.revisits_row());
  if (!is_sum || !kernel.schedule.empty() || kernel.inner.size() < 2 ||
      kernel.reductions[0].body->op != ir::Op::multiply)
    return -1;
  const Expr& left = kernel.left();
  if (left->op != ir::Op::load || !is_float(left->dtype) || size_of(kernel.operand_type) == 1 ||
      ir::collect({left}, ir::Op::load).size() > 1 || !ir::is_constant(kernel.right(), buffers))
    return -1;
  const ir::ContractionAxes axes = ir::contraction_axes(kernel);
  const Exprs indices = indices_of(left);
  const Expr channel = *std::ranges::max_element(
      kernel.inner, {}, [](const Expr& axis) { return axis->extent->typical; });
  const auto follows = [&](const Expr& index) { return ir::depends_on(index, channel); };
  const auto found = std::ranges::find(indices, channel);
  if (found == indices.end() || std::ranges::count_if(indices, follows) > 1 ||
      follows(left->args[0]) || !axes.batch.empty() ||
      !size_of(joined(axes.columns, kernel.inner)).known())
    return -1;
  const int64_t channels = channel->extent->low, rows = size_of(axes.rows)->typical;
  const int64_t filters = size_of(axes.columns)->low, depth = size_of(kernel.inner)->low;
  const bool pays = filters < column_multiple && channels >= fewest_channels &&
                    depth / channels * filters <= 2 * channels && rows * depth >= least_work &&
                    ir::product(buffers[left->id].shape)->typical <= 2 * rows * channels;
  return pays ? static_cast<int>(found - indices.begin()) : -1;
}

}  // namespace

void unfold_narrow_convolutions(ir::Program& program) {
  passes::replace_kernels(program, [&](ir::Kernel kernel, std::vector<ir::Kernel>& kernels) {
    const int across = channel_dimension(kernel, program.buffers);
    if (across < 0) return kernels.push_back(std::move(kernel));
    const Expr left = kernel.left(), right = kernel.right();
    Exprs indices = indices_of(left);
    const Expr channel = indices[across];
    std::erase(kernel.inner, channel);
    const Exprs weights = joined(kernel.inner, ir::contraction_axes(kernel).columns);

    ir::Shape shape = program.buffers[left->id].shape;
    shape.erase(shape.begin() + across);
    shape.push_back(round_up(size_of(weights)->low, column_multiple));
    const Exprs axes = ir::axes_of(shape);
    const Expr depth = ir::axis(count(axes), channel->extent);
    Exprs source(axes.begin(), axes.end() - 1);
    source.insert(source.begin() + across, depth);
    Point weight = advance({}, weights, axes.back());
    weight.bindings[channel] = depth;
    const Expr factor =
        select(weight.valid, ir::guard_loads(ir::substitute(right, weight.bindings), weight.valid),
               ir::number(left->dtype, 0));
    const Expr result = ir::value(0, left->dtype);
    const int products = program.add_buffer(left->dtype, shape);
    kernels.push_back(
        {.pattern = ir::Pattern::contraction,
         .outer = used_by(position_of(axes), axes),
         .inner = {depth},
         .reductions = {{ir::Op::add, ir::load(left->id, left->dtype, source) * factor, result}},
         .stores = {{products, axes, result}},
         .operand_type = kernel.operand_type,
         .origins = kernel.origins});

    indices.erase(indices.begin() + across);
    indices.push_back(position_of(weights));
    kernel.pattern = ir::Pattern::reduce;
    kernel.reductions[0].body = ir::load(products, left->dtype, indices, left->args[0]);
    kernels.push_back(std::move(kernel));
  });
}

}  // namespace frit::schedule::gpu
