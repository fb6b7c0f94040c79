// Several kernels as one. A task takes each of its blocks through all of them, and what they pass
// on stays in its thread's scratch memory.
#include <utility>

#include "schedule/cpu/context.hpp"

namespace frit::schedule::cpu {
namespace {

using ir::Expr;
using ir::Kernel;

void move_to_scratch(Context& context, std::vector<Kernel>& parts, int buffer) {
  const ir::Buffer held = context.buffers[buffer];
  const int memory = context.builder.allocate(
      ir::Space::shared, held.dtype, held.max_bytes() / static_cast<int64_t>(size_of(held.dtype)));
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
  parts.back().pattern = ir::Pattern::map;
  for (int p = 0; p + 1 < count(parts); ++p)
    move_to_scratch(context, parts, parts[p].stores[0].buffer);
  const Expr block = context.kernel.outer.at(0);
  constexpr int64_t long_enough = int64_t{1} << 20;  // cycles, for a task of its own
  context.for_share(block->extent, long_enough, [&](const Expr& number) {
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
