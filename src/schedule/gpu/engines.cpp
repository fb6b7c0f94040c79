#include <algorithm>

#include "schedule/common/axis_lists.hpp"
#include "schedule/gpu/operand.hpp"
#include "schedule/gpu/skeletons.hpp"

namespace frit::schedule::gpu {
namespace {

/// Whether tensor cores save more on an f32 product than the parts of its operands cost.
bool pays_to_split(const ir::Kernel& kernel, const ir::Buffers& buffers, const Target& target) {
  constexpr int64_t least_depth = 32;
  // In femtoseconds.
  constexpr double saved_on_one_core = 6000, per_byte = 330, per_launch = 1.5e9;
  const double saved_per_product = saved_on_one_core / target.cores;
  // Open sizes count as large, so that all their classes share one form of the weights.
  constexpr int64_t large = 1024;
  const auto size = [&](const ir::Exprs& axes) {
    const ir::Expr all = size_of(axes);
    return static_cast<double>(std::max(all->typical, all->is_open_above() ? large : 0));
  };
  const ir::ContractionAxes axes = ir::contraction_axes(kernel);
  const double depth = size(kernel.inner) * size(axes.batch);
  // So do few rows, where plans for more may follow.
  const bool shares = target.shares_weights && ir::is_constant(kernel.right(), buffers);
  const double growth = shares ? std::max(large / std::max(size(axes.rows), 1.0), 1.0) : 1;
  const auto cost = [&](const ir::Expr& operand, const ir::Exprs& rows, double scale) {
    constexpr double wider = 2, copied = 12;
    const double elements = size(rows) * scale * depth;
    if (ir::is_constant(operand, buffers)) return wider * elements * per_byte;
    if (operand->op != ir::Op::load || (!axes.batch.empty() && kernel.inner.size() > 1))
      return copied * elements * per_byte + per_launch;
    const ir::Buffer& buffer = buffers[operand->id];
    const double stored = std::min(elements, size(ir::axes_of(buffer.shape)) * scale);
    return buffer.role == ir::Role::input ? copied * stored * per_byte + per_launch
                                          : 2 * wider * stored * per_byte;
  };
  return size_of(kernel.inner)->typical >= least_depth &&
         size(axes.rows) * growth * size(axes.columns) * depth * saved_per_product >
             cost(kernel.left(), axes.rows, growth) + cost(kernel.right(), axes.columns, 1);
}

/// Warps do not split the depth, so they need enough tiles.
bool fills_warps(const ir::Kernel& kernel, const Target& target) {
  constexpr int64_t results_per_core = 1024;
  return size_of(kernel.outer)->typical >= results_per_core * target.cores;
}

}  // namespace

Engine best_engine(DType operand_type, const Target& target) {
  const bool suits_matrices =
      operand_type == f16 || (operand_type == bf16 && target.has_bf16_matrices);
  if (suits_matrices && target.matrix_side > 0) return Engine::subgroups;
  const bool suits_warps = is_half(operand_type) ||
                           (operand_type == i8 && target.has_byte_matrices) ||
                           (is_fp8(operand_type) && target.has_fp8_matrices);
  if (!suits_warps || !target.has_warp_matrices) return Engine::threads;
  return target.has_warpgroup_matrices ? Engine::warpgroups : Engine::warps;
}

Engine contraction_engine(const ir::Kernel& kernel, const ir::Buffers& buffers,
                          const Target& target) {
  const ir::ContractionAxes axes = ir::contraction_axes(kernel);
  if (target.prefers_images && kernel.left()->dtype == f32) return Engine::textures;
  if (size_of(kernel.inner)->low == 0 ||
      !fits_coordinates({axes.batch, axes.rows, axes.columns, kernel.inner}))
    return Engine::threads;
  if (kernel.operand_type == f32 && target.has_warpgroup_matrices &&
      (target.rounds_to_tf32 || pays_to_split(kernel, buffers, target)))
    return Engine::warpgroups;
  if (kernel.operand_type == f64 && target.has_f64_matrices && fills_warps(kernel, target))
    return Engine::warps;
  return best_engine(kernel.operand_type, target);
}

}  // namespace frit::schedule::gpu
