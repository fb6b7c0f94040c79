#include "schedule/gpu/encoded.hpp"
#include "schedule/gpu/schedules.hpp"
#include "schedule/gpu/skeletons.hpp"

namespace frit::schedule::gpu {

ir::Function lower(const ir::LocalKernel& local, const Target& target) {
  const ir::Kernel& kernel = local.kernel;
  if (kernel.schedule.is<EncodedSchedule>()) return lower_encoded_contraction(local, target);
  if (kernel.pattern == ir::Pattern::map) return lower_map(local, target);
  if (kernel.pattern == ir::Pattern::reduce) return lower_reduce(local, target);
  if (kernel.schedule.is<RowScatterSchedule>()) return lower_row_scatter(local, target);
  if (kernel.pattern == ir::Pattern::ordered) return lower_ordered(local, target);
  if (kernel.pattern == ir::Pattern::sort) return lower_sort(local, target);
  if (kernel.pattern == ir::Pattern::fourier) return lower_fourier(local, target);
  if (kernel.pattern == ir::Pattern::stencil) return lower_stencil(local, target);
  if (kernel.pattern == ir::Pattern::recurrence) return lower_recurrence(local, target);
  const ir::Schedule& chosen = kernel.schedule;
  if (chosen.is<WarpgroupAttentionSchedule>()) {
    return kernel.attention && kernel.attention->weight
               ? lower_warpgroup_attention_gradient(local, target)
               : lower_warpgroup_attention(local, target);
  }
  if (chosen.is<StreamingAttentionSchedule>()) return lower_streaming_attention(local, target);
  if (chosen.is<SubgroupAttentionSchedule>()) return lower_subgroup_attention(local, target);
  if (chosen.is<ThreadAttentionSchedule>()) return lower_thread_attention(local, target);
  if (chosen.is<WarpgroupSchedule>()) return lower_warpgroup_contraction(local, target);
  if (chosen.is<WarpSchedule>()) return lower_warp_contraction(local, target);
  if (chosen.is<SubgroupSchedule>()) return lower_subgroup_contraction(local, target);
  if (chosen.is<TextureSchedule>()) return lower_texture_contraction(local, target);
  return lower_thread_contraction(local, target);
}

}  // namespace frit::schedule::gpu
