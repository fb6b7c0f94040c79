#include "schedule/gpu/gpu.hpp"

#include "passes/passes.hpp"

namespace frit::schedule::gpu {

void schedule(ir::Program& program, const Target& target) {
  constexpr int64_t sibling_columns = 32;  // what the threads of a quad store together
  constexpr int64_t blocks_per_core = 16;
  constexpr int64_t shortest_part = 16384;
  const int64_t longest_part = target.loop_trips > 0 ? shortest_part : int64_t{1} << 22;
  std::vector<ir::Kernel> kernels;
  for (ir::Kernel& kernel : program.kernels) {
    if (kernel.attention && !takes_attention(kernel, target)) {
      passes::expand_attention(program, kernels, kernel);
    } else {
      kernels.push_back(std::move(kernel));
    }
  }
  program.kernels = std::move(kernels);
  passes::merge_siblings(program, sibling_columns);
  passes::split_contractions(program,
                             [&](const ir::Kernel& kernel) { return depth_parts(kernel, target); });
  prepare(program, target);
  passes::separate_passes(program, target.cores / 2, 2 * shortest_part);
  passes::split_long_reductions(
      program, {target.cores * blocks_per_core, shortest_part, longest_part, shortest_part / 4});
}

}  // namespace frit::schedule::gpu
