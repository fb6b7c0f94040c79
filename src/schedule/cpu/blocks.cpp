// Several kernels as one. A task takes each of its blocks through all of them, and what they pass
// on stays in its thread's scratch memory.
#include <utility>

#include "schedule/common/axis_lists.hpp"
#include "schedule/cpu/context.hpp"

namespace frit::schedule::cpu {
namespace {

using ir::Expr;
using ir::Kernel;

void move_to_scratch(Context& context, std::vector<Kernel>& parts, int buffer) {
  const ir::Buffer held = context.buffers[buffer];
  const int memory =
      context.builder.allocate(ir::Space::shared, held.dtype,
                               held.typical_bytes() / static_cast<int64_t>(size_of(held.dtype)));
  context.builder.share_loads(memory);
  context.buffers.resize(memory);
  context.buffers.push_back(held);
  const auto move = [&](const Expr& expr) {
    if (expr->op != ir::Op::load || expr->id != buffer) return expr;
    return ir::load(memory, expr->dtype, {expr->args[1]}, expr->args[0]);
  };
  for (Kernel& part : parts) {
    part = part.transformed([&](const Expr& root) { return ir::rewrite(root, move); });
    for (ir::Store& store : part.stores) {
      if (store.buffer == buffer) store.buffer = memory;
    }
  }
}

}  // namespace

void blocks_skeleton(Context& context) {
  std::vector<Kernel> parts = std::exchange(context.kernel.feeders, {});
  parts.push_back(context.kernel);
  const bool is_map = context.kernel.inner.empty() && context.kernel.reductions.empty();
  parts.back().pattern = is_map ? ir::Pattern::map : ir::Pattern::reduce;
  int64_t cycles = 0;
  for (int p = 0; p < count(parts); ++p) {
    const int buffer = parts[p].stores[0].buffer;
    // A rare case only amends a buffer that an earlier part or kernel has filled.
    if (parts[p].rare_case) {
      context.builder.share_loads(buffer);
      continue;
    }
    if (p + 1 < count(parts)) move_to_scratch(context, parts, buffer);
    const int64_t points =
        size_of(joined({parts[p].outer.begin() + 1, parts[p].outer.end()}, parts[p].inner))
            ->typical;
    cycles += cycle_estimate(parts[p].expressions()) * ceil_div(points, context.lanes);
  }
  const Expr block = context.kernel.outer.at(0);
  context.for_share(block->extent, cycles, [&](const Expr& number) {
    context.given[block] = number;
    context.cores = 1;
    const int lanes = context.lanes;
    for (Kernel part : parts) {
      part.outer.erase(part.outer.begin());
      context.lanes = lanes;
      emit_kernel(context, part);
    }
  });
}

}  // namespace frit::schedule::cpu
