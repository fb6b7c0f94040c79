#include "kernel/cpu/cpu.hpp"

#include <utility>

#include "kernel/cpu/context.hpp"
#include "passes/passes.hpp"

namespace frit::kernel::cpu {
namespace {

using ir::Pattern;

void prepare_kernel(ir::Program& program, std::vector<ir::Kernel>& kernels,
                    const ir::Kernel& kernel, const Target& target) {
  if (kernel.pattern == Pattern::contraction) {
    if (!prepare_winograd(program, kernels, kernel, target))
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
  std::vector<ir::Kernel> kernels;
  for (const ir::Kernel& kernel : std::exchange(program.kernels, {}))
    prepare_kernel(program, kernels, kernel, target);
  program.kernels = std::move(kernels);
  passes::split_long_reductions(program, results_per_core * target.cores, shortest_part,
                                longest_part);
}

ir::Function lower(const ir::LocalKernel& kernel, const Target& target) {
  Context context(kernel, target);
  if (context.kernel.pattern == Pattern::contraction) {
    contraction_skeleton(context);
  } else if (context.kernel.pattern == Pattern::attention) {
    attention_skeleton(context);
  } else if (context.kernel.pattern == Pattern::stencil) {
    stencil_skeleton(context);
  } else {
    context.kernel = simplify_axes(context.kernel);
    (suits_rows(context) ? row_skeleton : map_skeleton)(context);
  }
  return context.builder.finish("");
}

}  // namespace frit::kernel::cpu
