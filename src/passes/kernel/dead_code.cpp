#include <algorithm>

#include "ir/collective.hpp"
#include "passes/passes.hpp"

namespace frit::passes {
namespace {

void remove_dead_reductions(ir::Kernel& kernel) {
  for (int i = count(kernel.reductions) - 1; i >= 0; --i) {
    const ir::Exprs results = ir::collect(kernel.expressions(), ir::Op::value);
    if (std::find(results.begin(), results.end(), kernel.reductions[i].result) == results.end()) {
      kernel.reductions.erase(kernel.reductions.begin() + i);
    }
  }
  if (kernel.reductions.empty() && kernel.pattern == ir::Pattern::contraction)
    kernel.pattern = ir::Pattern::reduce;
}

}  // namespace

void remove_dead_code(ir::Program& program) {
  std::vector<bool> needed(program.buffers.size());
  for (auto kernel = program.kernels.rbegin(); kernel != program.kernels.rend(); ++kernel) {
    const auto is_dead = [&](const ir::Store& store) {
      const ir::Buffer& buffer = program.buffers[store.buffer];
      return !needed[store.buffer] && buffer.role != ir::Role::output && !buffer.scratch &&
             !ir::is_collective(kernel->foreign);
    };
    if (!kernel->foreign || std::all_of(kernel->stores.begin(), kernel->stores.end(), is_dead))
      std::erase_if(kernel->stores, is_dead);
    if (kernel->stores.empty()) continue;
    remove_dead_reductions(*kernel);
    for (const int buffer : kernel->reads()) needed[buffer] = true;
  }
  std::erase_if(program.kernels, [](const ir::Kernel& kernel) { return kernel.stores.empty(); });
}

}  // namespace frit::passes
