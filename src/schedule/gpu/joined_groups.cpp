#include "schedule/gpu/joined_groups.hpp"

#include <algorithm>

#include "schedule/common/axis_lists.hpp"
#include "schedule/gpu/operand.hpp"

namespace frit::schedule::gpu {

using ir::Expr;
using ir::Exprs;

int join_groups(ir::Kernel& kernel, const ir::Buffers& buffers) {
  const ir::ContractionAxes axes = ir::contraction_axes(kernel);
  if (axes.batch.size() != 1 || axes.columns.size() != 1 || kernel.inner.size() < 2 ||
      !ir::is_constant(kernel.right(), buffers))
    return 1;
  const Expr group = axes.batch[0], output = axes.columns[0], input = kernel.inner.back();
  if (!size_of({group, output, input}).known()) return 1;
  const int64_t inputs = input->extent->low, outputs = output->extent->low;
  int64_t groups = panel / std::max<int64_t>({inputs, outputs, 1});
  while (groups > 1 && (group->extent->low % groups != 0 || groups * inputs % chunk != 0)) --groups;
  if (groups <= 1) return 1;

  const Expr wide = ir::axis(group->id, group->extent / groups);
  const Expr column = ir::axis(output->id, outputs * groups);
  const Expr channel = ir::axis(input->id, inputs * groups);
  const ir::Bindings of_column{{group, wide * groups + column / outputs},
                               {output, column % outputs},
                               {input, channel % inputs}};
  const Expr left = ir::substitute(
      kernel.left(), {{group, wide * groups + channel / inputs}, {input, channel % inputs}});
  const Expr right = select(equal(column / outputs, channel / inputs),
                            ir::substitute(kernel.right(), of_column), ir::number(left->dtype, 0));
  kernel = kernel.transformed([&](const Expr& expr) { return ir::substitute(expr, of_column); });
  kernel.reductions[0].body = left * right;
  kernel.outer = joined(joined(used_by(wide, {wide}), axes.rows), {column});
  kernel.inner.back() = channel;
  return static_cast<int>(groups);
}

Expr sums_of_own_groups(Block& block, const ir::Kernel& kernel, int groups, const Point& point,
                        const Expr& sums) {
  const Expr &column = kernel.outer.back(), &channel = kernel.inner.back();
  const Expr inputs = channel->extent / groups, outputs = column->extent / groups;
  Expr total = ir::extract(sums, 0);
  for (int lane = 1; lane < sums->lanes; ++lane) total = total + ir::extract(sums, lane);
  total = block.let(total);
  const Expr results = block.variable(sums);
  block.branch(~equal(total, total), [&] {
    const Exprs taps(kernel.inner.begin(), kernel.inner.end() - 1);
    const Expr again = block.variable(ir::splat(ir::number(sums->dtype, 0), sums->lanes));
    const auto add_term = [&](const Expr& term) {
      Point at = point;
      at.bindings = advance(point, taps, term / inputs).bindings;
      at.bindings[channel] = at.bindings.at(column) / outputs * inputs + term % inputs;
      block.assign(again, again + block.access().value(kernel.reductions[0].body, at));
    };
    block.loop(0, size_of(taps) * inputs, add_term, 1, 1);
    block.assign(results, select(equal(sums, sums), sums, again));
  });
  return block.let(results);
}

}  // namespace frit::schedule::gpu
