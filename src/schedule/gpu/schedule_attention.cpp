#include "schedule/common/axis_lists.hpp"
#include "schedule/gpu/operand.hpp"
#include "schedule/gpu/schedules.hpp"
#include "schedule/gpu/scheduling.hpp"

namespace frit::schedule::gpu {
namespace {

constexpr int64_t most_features = 256;

bool suits_warpgroups(const ir::Kernel& kernel, const Target& target) {
  const ir::Attention& attention = kernel.attention.value();
  const ir::ContractionAxes axes = attention_axes(kernel);
  // A tensor map needs a contiguous dimension, which a single feature is not.
  return best_engine(kernel.operand_type, target) == Engine::warpgroups &&
         attention.result->dtype == f32 && size_of(kernel.inner)->low > 0 &&
         !attention.depth.empty() && !axes.columns.empty() &&
         fits_coordinates({axes.batch, axes.rows, kernel.inner});
}

/// Appends to `before` a copy of each operand that no tensor map can describe, and reads that.
void pack_attention_operands(ir::Kernel& kernel, ir::Program& program,
                             std::vector<ir::Kernel>& before) {
  ir::Attention& attention = kernel.attention.value();
  const ir::Expr scaled = move_scale(attention.key, move_scale(attention.query, attention.product));
  attention.score = ir::substitute(attention.score, {{attention.product, scaled}});

  const ir::ContractionAxes axes = attention_axes(kernel);
  const auto ensure = [&](ir::Expr& operand, const ir::Exprs& rows, const ir::Exprs& depth) {
    const MatrixAxes matrix{axes.batch, rows, {}, depth};
    if (describe_matrix(operand, matrix, kernel.operand_type, program.buffers)) return;
    operand = pack(program, before, operand, matrix, kernel.operand_type);
  };
  ensure(attention.query, axes.rows, attention.depth);
  ensure(attention.key, kernel.inner, attention.depth);
  // A value is copied with its features innermost, as it usually lies already.
  if (!describe_matrix(attention.value, {axes.batch, axes.columns, {}, kernel.inner},
                       kernel.operand_type, program.buffers)) {
    attention.value = pack(program, before, attention.value,
                           {axes.batch, kernel.inner, {}, axes.columns}, kernel.operand_type);
  }
}

}  // namespace

bool takes_attention(const ir::Kernel& kernel, const Target& target) {
  const ir::Expr depth = size_of(kernel.attention.value().depth);
  const ir::Expr width = size_of(attention_axes(kernel).columns);
  if (std::min(depth->low, width->low) < 1 || std::max(depth->high, width->high) > most_features) {
    return false;
  }
  if (suits_warpgroups(kernel, target)) return true;
  // Two products on tensor cores beat one kernel without them.
  return best_engine(kernel.operand_type, target) == Engine::threads &&
         thread_attention_bytes(kernel) <= target.shared_bytes;
}

void schedule_attention(ir::Program& program, const Target& target) {
  passes::replace_kernels(program, [&](ir::Kernel kernel, std::vector<ir::Kernel>& kernels) {
    if (kernel.attention && suits_warpgroups(kernel, target)) {
      const std::size_t first = kernels.size();
      pack_attention_operands(kernel, program, kernels);
      for (std::size_t i = first; i < kernels.size(); ++i) kernels[i].origins = kernel.origins;
      kernel.schedule = ir::Schedule(warpgroup_attention_schedule(kernel, target));
    } else if (kernel.attention) {
      kernel.schedule = ir::Schedule(ThreadAttentionSchedule());
    }
    kernels.push_back(std::move(kernel));
  });
}

}  // namespace frit::schedule::gpu
