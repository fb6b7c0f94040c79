#include "schedule/cpu/cpu.hpp"

#include <utility>

#include "passes/passes.hpp"
#include "schedule/cpu/context.hpp"

namespace frit::schedule::cpu {
namespace {

using ir::Pattern;

void prepare_kernel(ir::Program& program, std::vector<ir::Kernel>& kernels,
                    const ir::Kernel& kernel, const Target& target) {
  if (kernel.pattern == Pattern::contraction) {
    prepare_contraction(program, kernels, kernel, target);
  } else if (kernel.pattern == Pattern::stencil) {
    prepare_stencil(program, kernels, kernel, target);
  } else if (kernel.pattern != Pattern::attention) {
    kernels.push_back(kernel);
  } else if (!prepare_attention(kernels, kernel)) {
    std::vector<ir::Kernel> parts;
    passes::expand_attention(program, parts, kernel);
    for (const ir::Kernel& part : parts) prepare_kernel(program, kernels, part, target);
  }
}

bool suits_rows(const Context& context) {
  const ir::Kernel& kernel = context.kernel;
  if (kernel.pattern != Pattern::reduce || kernel.inner.empty()) return false;
  if (kernel.outer.empty()) return true;
  ir::Exprs passes;
  for (const ir::Reduction& reduction : kernel.reductions) passes.push_back(reduction.body);
  const int64_t columns = kernel.outer.back()->extent->high;
  if (is_contiguous(passes, kernel.outer.back()) && 4 * columns > context.lanes) return false;
  return 2 * kernel.inner.back()->extent->high >= context.lanes;
}

}  // namespace

void prepare(ir::Program& program, const Target& target) {
  constexpr int64_t results_per_core = 32;
  constexpr int64_t shortest_part = 4096;
  constexpr int64_t longest_part = 16384;  // bounds the rounding error of a sum
  split_deep_contractions(program, target);
  std::vector<ir::Kernel> kernels;
  std::vector<int> users(program.buffers.size());
  for (const ir::Kernel& kernel : program.kernels) {
    for (const auto& list : {kernel.reads(), kernel.writes()}) {
      for (const int buffer : list) ++users[buffer];
    }
  }
  const std::vector<ir::Kernel> given = std::exchange(program.kernels, {});
  for (int k = 0; k < count(given); ++k) {
    const ir::Kernel& kernel = given[k];
    if (kernel.pattern == Pattern::contraction &&
        prepare_winograd(program, kernels, kernel, target))
      continue;
    int next = k + 1;
    // What is computed from constants alone can come first.
    while (kernel.pattern == Pattern::contraction && next < count(given) &&
           program.buffers[given[next].stores[0].buffer].constant)
      kernels.push_back(given[next++]);
    const bool is_pair = next < count(given) && users[kernel.stores[0].buffer] == 2;
    if (is_pair && prepare_strips(program, kernels, kernel, given[next], target)) {
      k = next;
    } else {
      prepare_kernel(program, kernels, kernel, target);
      k = next - 1;
    }
  }
  program.kernels = std::move(kernels);
  passes::split_long_reductions(program,
                                {results_per_core * target.cores, shortest_part, longest_part});
}

void emit_kernel(Context& context, const ir::Kernel& kernel) {
  context.kernel = kernel;
  if (kernel.pattern == Pattern::contraction) return contraction_skeleton(context);
  if (kernel.pattern == Pattern::attention) return attention_skeleton(context);
  if (kernel.pattern == Pattern::stencil) return stencil_skeleton(context);
  if (kernel.pattern == Pattern::strips) return strips_skeleton(context);
  if (kernel.pattern == Pattern::blocks) return blocks_skeleton(context);
  if (kernel.config.contains("window")) return map_skeleton(context);
  context.kernel = simplify_axes(context.kernel);
  if (suits_columns(context)) return column_skeleton(context);
  (suits_rows(context) ? row_skeleton : map_skeleton)(context);
}

ir::Function lower(const ir::LocalKernel& kernel, const Target& target) {
  Context context(kernel, target);
  emit_kernel(context, context.kernel);
  return context.builder.finish("");
}

}  // namespace frit::schedule::cpu
