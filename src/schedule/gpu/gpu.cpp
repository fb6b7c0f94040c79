#include "schedule/gpu/gpu.hpp"

#include "schedule/gpu/encoded.hpp"
#include "schedule/gpu/scheduling.hpp"

namespace frit::schedule::gpu {

passes::Pipeline schedule(const Target& target, const Options& options) {
  static constexpr int64_t sibling_columns = 32;  // what the threads of a quad store together
  constexpr int64_t blocks_per_core = 16;
  static constexpr int64_t shortest_part = 16384;
  const int64_t longest_part = target.loop_trips > 0 ? shortest_part : int64_t{1} << 22;
  Selector& selector = options.selector;
  passes::Pipeline pipeline;
  const auto add = [&](std::string_view name, std::function<void(ir::Program&)> run) {
    pipeline.push_back({name, std::move(run)});
  };
  // First, since the passes for contractions would fold a constant operand into floats.
  add("schedule_encoded_contractions",
      [&](ir::Program& p) { schedule_encoded_contractions(p, target, selector); });
  add("schedule_scatters", [&](ir::Program& p) { schedule_scatters(p, target); });
  add("split_sorts", [&](ir::Program& p) { split_sorts(p, target); });
  add("group_heads", passes::group_heads);
  // Expanding makes contractions, which the next passes treat like any other.
  add("expand_attention", [&](ir::Program& p) {
    passes::expand_attention(
        p, [&](const ir::Kernel& kernel) { return takes_attention(kernel, target); });
  });
  // Merged siblings are wider, and so may fill the GPU without a split.
  add("merge_siblings", [](ir::Program& p) { passes::merge_siblings(p, sibling_columns); });
  add("settle_operand_types", [&](ir::Program& p) { settle_operand_types(p, target); });
  if (!target.prefers_images) add("unfold_narrow_convolutions", unfold_narrow_convolutions);
  add("detach_updates", detach_updates);
  add("split_contractions", [&](ir::Program& p) {
    passes::split_contractions(
        p, [&](const ir::Kernel& kernel) { return depth_parts(kernel, p.buffers, target); });
  });
  // Tiles depend on the sizes that the passes above have settled.
  add("schedule_contractions", [&](ir::Program& p) { schedule_contractions(p, target, selector); });
  add("schedule_attention", [&](ir::Program& p) { schedule_attention(p, target); });
  add("schedule_stencils", [&](ir::Program& p) { schedule_stencils(p, target, selector); });
  // By now the packed weights exist, which are the buffers that gain most from early loads.
  add("mark_settled", [&](ir::Program& p) { passes::mark_settled(p, target.overlaps_launches); });
  // Thin contractions have become reductions. A row that is walked twice can be cut only once each
  // walk is a kernel of its own.
  add("unfuse_long_rows",
      [&](ir::Program& p) { passes::unfuse_long_rows(p, target.cores / 2, 2 * shortest_part); });
  const passes::SplitLimits limits{target.cores * blocks_per_core, shortest_part, longest_part,
                                   shortest_part / 4, true};
  add("split_long_reductions",
      [limits](ir::Program& p) { passes::split_long_reductions(p, limits); });
  add("pair_vector_products", pair_vector_products);
  add("join_small_maps", join_small_maps);
  return pipeline;
}

}  // namespace frit::schedule::gpu
