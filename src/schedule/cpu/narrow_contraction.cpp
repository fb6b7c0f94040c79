// A convolution with few outputs per group would leave a register tile mostly empty, and one with
// few inputs would spend its time gathering short rows. These run as a window instead, as a
// depthwise convolution does, with several groups in a vector.
#include <algorithm>

#include "schedule/common/axis_lists.hpp"
#include "schedule/cpu/context.hpp"
#include "schedule/cpu/scheduling.hpp"

namespace frit::schedule::cpu {

using ir::Expr;
using ir::Exprs;

bool append_narrow_contraction(ir::Program& program, std::vector<ir::Kernel>& kernels,
                               ir::Kernel kernel, const Target& target) {
  const ir::ContractionAxes axes = ir::contraction_axes(kernel);
  if (axes.columns.size() != 1 || axes.rows.empty() || axes.batch.size() > 1 ||
      kernel.inner.empty() || kernel.left()->op != ir::Op::load ||
      !ir::is_constant(kernel.right(), program.buffers))
    return false;
  const int lanes = lane_count(kernel, target);
  const int64_t columns = axes.columns[0]->extent->typical;
  const Expr offset = main_offset({kernel.left()}, program.buffers);
  const auto step_of = [&](const Expr& axis) {
    return ir::stride_of(offset, axis).value_or(0).known().value_or(0);
  };
  // The tap that slides with the row goes last, so that neighbouring results share their loads.
  const auto slides = [&](const Expr& tap) {
    return std::ranges::any_of(
        kernel.left()->args.begin() + 1, kernel.left()->args.end(), [&](const Expr& index) {
          return ir::depends_on(index, tap) && ir::depends_on(index, axes.rows.back());
        });
  };
  if (std::ranges::count_if(kernel.inner, slides) != 1) return false;
  std::stable_partition(kernel.inner.begin(), kernel.inner.end(), std::not_fn(slides));
  constexpr int64_t widest_window = 11, deepest = 4096;
  const Expr depth = ir::product(ir::extents_of(kernel.inner));
  const int64_t taps = kernel.inner.back()->extent->typical;
  if (!depth.known() || taps > widest_window || depth->typical > deepest) return false;
  if (axes.batch.empty()) {
    constexpr int64_t most_channels = 4;
    const int64_t most_columns = int64_t{3} * target.vector_registers;
    const bool has_few_inputs = depth->typical <= most_channels * taps * taps;
    if (columns > (has_few_inputs ? most_columns : lanes)) return false;
  } else if (lanes % columns != 0 || axes.batch[0]->extent->low * columns < lanes ||
             step_of(axes.batch[0]) <= 0 ||
             (lanes / columns - 1) * step_of(axes.batch[0]) >= int64_t{2} * lanes) {
    return false;
  }
  const Exprs vector_axes = joined(axes.batch, axes.columns);
  const Exprs layout = joined(kernel.inner, vector_axes);
  const DType dtype = kernel.right()->dtype;
  const int packed = ir::materialize(program, kernels, layout, kernel.right(), dtype);
  kernels.back().origins = kernel.origins;
  kernel.reductions[0].body = kernel.left() * ir::load(packed, dtype, layout);
  kernel.pattern = ir::Pattern::reduce;
  kernel.outer = joined(axes.rows, vector_axes);
  merge_axes(kernel, vector_axes);
  kernel.schedule = ir::Schedule(WindowSchedule());
  kernels.push_back(std::move(kernel));
  return true;
}

}  // namespace frit::schedule::cpu
