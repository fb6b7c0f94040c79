#include "schedule/cpu/cpu.hpp"

#include <utility>

#include "schedule/cpu/context.hpp"
#include "schedule/cpu/dots.hpp"
#include "schedule/cpu/scheduling.hpp"

namespace frit::schedule::cpu {
namespace {

using ir::Pattern;

bool suits_rows(const Context& context) {
  const ir::Kernel& kernel = context.kernel;
  if (kernel.pattern != Pattern::reduce || kernel.inner.empty()) return false;
  if (kernel.outer.empty()) return true;
  ir::Exprs bodies;
  for (const ir::Reduction& reduction : kernel.reductions) bodies.push_back(reduction.body);
  const int64_t columns = kernel.outer.back()->extent->typical;
  if (is_contiguous(bodies, kernel.outer.back()) && 4 * columns > context.lanes) return false;
  return 2 * kernel.inner.back()->extent->typical >= context.lanes;
}

}  // namespace

passes::Pipeline schedule(const Target& target, const Options& options) {
  constexpr int64_t results_per_core = 32;
  constexpr int64_t shortest_part = 4096;
  constexpr int64_t longest_part = 16384;  // bounds the rounding error of a sum
  Selector& selector = options.selector;
  passes::Pipeline pipeline;
  const auto add = [&](std::string_view name, std::function<void(ir::Program&)> run) {
    pipeline.push_back({name, std::move(run)});
  };
  add("tabulate_byte_functions", tabulate_byte_functions);
  // Early, since the other passes for contractions would fold a constant operand into floats.
  add("schedule_encoded_contractions",
      [&, rounds = options.round_activations && target.has_words](ir::Program& p) {
        schedule_encoded_contractions(p, target, selector, rounds);
      });
  // The split follows the orienting, since its masks would hide a window's padding.
  add("orient_deep_contractions", [&](ir::Program& p) { orient_deep_contractions(p, target); });
  add("split_contractions", [](ir::Program& p) {
    passes::split_contractions(
        p, [&](const ir::Kernel& kernel) { return depth_parts(kernel, p.buffers); });
  });
  // These two look for a convolution's axes, which schedule_contractions merges. Each schedules
  // the contractions that it takes, and Winograd has the first pick.
  if (options.winograd)
    add("use_winograd", [&](ir::Program& p) { use_winograd(p, target, selector); });
  add("fuse_strips", [&](ir::Program& p) { fuse_strips(p, target, selector); });
  add("schedule_sorts", [&](ir::Program& p) { schedule_sorts(p, target); });
  add("group_heads", passes::group_heads);
  // Expanding makes contractions, which need a schedule like any other.
  add("expand_attention", [](ir::Program& p) { passes::expand_attention(p, takes_attention); });
  add("schedule_attention", [&](ir::Program& p) { schedule_attention(p, target); });
  add("schedule_contractions", [&](ir::Program& p) { schedule_contractions(p, target, selector); });
  add("schedule_stencils", [&](ir::Program& p) { schedule_stencils(p, target, selector); });
  add("keep_costly_terms", keep_costly_terms);
  add("chain_in_blocks", [&](ir::Program& p) { chain_in_blocks(p, target); });
  // Last, because the passes before it leave reductions of their own.
  add("split_long_reductions", [&](ir::Program& p) {
    passes::split_long_reductions(p,
                                  {results_per_core * target.cores, shortest_part, longest_part});
  });
  return pipeline;
}

void emit_kernel(Context& context, const ir::Kernel& kernel) {
  context.kernel = kernel;
  if (kernel.schedule.is<DotSchedule>()) return dots_skeleton(context);
  if (kernel.schedule.is<ContractionSchedule>() && kernel.schedule.as<ContractionSchedule>().rounds)
    return rounded_skeleton(context);
  if (kernel.pattern == Pattern::contraction) return contraction_skeleton(context);
  if (kernel.pattern == Pattern::attention) return attention_skeleton(context);
  if (kernel.pattern == Pattern::stencil) return stencil_skeleton(context);
  if (kernel.schedule.is<LongSortSchedule>()) return long_sort_skeleton(context);
  if (kernel.pattern == Pattern::sort) return sort_skeleton(context);
  if (kernel.pattern == Pattern::fourier) return fourier_skeleton(context);
  if (kernel.pattern == Pattern::strips) return strips_skeleton(context);
  if (kernel.pattern == Pattern::blocks) return blocks_skeleton(context);
  if (kernel.schedule.is<WindowSchedule>()) return map_skeleton(context);
  if (suits_shuffles(context)) return shuffle_skeleton(context);
  context.kernel = simplify_axes(context.kernel);
  if (suits_words(context)) return word_skeleton(context);
  if (suits_transposes(context)) return transpose_skeleton(context);
  if (suits_scans(context)) return scan_skeleton(context);
  if (suits_scatters(context)) return scatter_skeleton(context);
  if (suits_columns(context)) return column_skeleton(context);
  (suits_rows(context) ? row_skeleton : map_skeleton)(context);
}

ir::Function lower(const ir::LocalKernel& kernel, const Target& target) {
  Context context(kernel, target);
  emit_kernel(context, context.kernel);
  return context.builder.finish("");
}

}  // namespace frit::schedule::cpu
