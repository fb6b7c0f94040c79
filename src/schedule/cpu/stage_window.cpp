// The contraction skeleton gathers a padded window once for each tap, which few columns do not pay
// for. One copy of the source, with its padding and its channels last, can be read where it lies.
#include <algorithm>

#include "schedule/common/axis_lists.hpp"
#include "schedule/common/padded_load.hpp"
#include "schedule/cpu/context.hpp"
#include "schedule/cpu/scheduling.hpp"

namespace frit::schedule::cpu {

using ir::Expr;
using ir::Exprs;

void stage_window(ir::Program& program, std::vector<ir::Kernel>& kernels, ir::Kernel& kernel,
                  const Target& target) {
  const int lanes = lane_count(kernel, target);
  constexpr int64_t most_columns = 32;
  const ir::ContractionAxes axes = ir::contraction_axes(kernel);
  const int64_t columns = size_of(axes.columns)->typical;
  const Expr left = kernel.left();
  if (left->op != ir::Op::load || !is_float(left->dtype) || kernel.operand_type != left->dtype ||
      columns > most_columns || !ir::is_constant(kernel.right(), program.buffers) ||
      ir::collect({left}, ir::Op::load).size() > 1)
    return;
  const ir::Buffer source = program.buffers[left->id];
  const auto spans = PaddedLoad(left).spans(source.shape);
  if (!spans || source.dtype != left->dtype) return;

  // The dimensions along which the rows move get axes of their own. The others keep theirs.
  Exprs indices = indices_of(left), places, copied;
  Expr inside = ir::truth(true);
  std::uint64_t moving = 0, kept = 0;
  for (int d = 0; d < count(indices); ++d) {
    const bool moves = (indices[d]->uses & ir::axis_mask(axes.rows)) != 0;
    (moves ? moving : kept) |= indices[d]->uses & ir::uses_axes;
    if (moves) {
      const auto& [first, size] = spans->at(d);
      places.push_back(indices[d] - first);
      indices[d] = copied.emplace_back(ir::axis(kernel.free_axis() + d, size)) + first;
    }
    inside = inside & ir::in_range(indices[d], source.shape[d]);
  }
  Exprs channels = kernel.inner;
  std::erase_if(channels, [&](const Expr& axis) { return (axis->uses & kept) == 0; });
  constexpr int64_t fewest_reads = 2;
  if ((moving & kept) != 0 || channels.empty() ||
      size_of(copied)->typical * size_of(channels)->typical * fewest_reads >
          size_of(axes.rows)->typical * size_of(kernel.inner)->typical ||
      (left->args[0].is_true() && has_unit_stride(source.offset(indices), channels.back())))
    return;

  // Small groups share a vector. Others lie apart, which makes a row of taps one run.
  const auto laid_out = [&](const Exprs& image) {
    return joined(columns < lanes ? joined(image, axes.batch) : joined(axes.batch, image),
                  channels);
  };
  const int copy = ir::materialize(program, kernels, laid_out(copied),
                                   ir::load(left->id, left->dtype, indices, inside), left->dtype);
  kernels.back().outer = sorted_by_stride(kernels.back().outer, source.offset(indices));
  kernels.back().origins = kernel.origins;
  kernel.reductions[0].body = ir::load(copy, left->dtype, laid_out(places)) * kernel.right();
  std::erase_if(kernel.inner, [&](const Expr& axis) { return (axis->uses & kept) != 0; });
  kernel.inner = joined(kernel.inner, channels);
}

}  // namespace frit::schedule::cpu
