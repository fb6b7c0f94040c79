#include <algorithm>

#include "passes/tensor/fusion_state.hpp"

namespace frit::passes {

ir::Values with_backward_pass_in_order(const ir::Values& order) {
  if (std::ranges::none_of(
          order, [](const ir::Value& node) { return ir::mark_of(*node) == ir::Mark::gradient; }))
    return order;
  struct Progress {
    ir::Mark mark = ir::Mark::none;
    int depth = 0;  ///< the longest chain of kernels
  };
  std::unordered_map<ir::Value, Progress> progress;
  ir::Values roots, backward;
  for (const ir::Value& node : order) {
    Progress own;
    if (ir::mark_of(*node) <= ir::Mark::gradient) own.mark = ir::mark_of(*node);
    for (const ir::Value& input : node->inputs) {
      own.mark = std::max(own.mark, progress[input].mark);
      own.depth = std::max(own.depth, progress[input].depth);
    }
    // What is only computed again is no root, and so waits for the first that needs it.
    if (node->primitive >= ir::Primitive::reduce && node->primitive != ir::Primitive::gather) {
      ++own.depth;
      if (own.mark != ir::Mark::saved)
        (own.mark == ir::Mark::none ? roots : backward).push_back(node);
    }
    progress[node] = own;
  }
  // Reductions of one gradient come together, so that they can share a kernel.
  std::ranges::stable_sort(backward, {}, [&](const ir::Value& node) {
    return std::pair(progress[node].depth, node->primitive);
  });
  roots.insert(roots.end(), backward.begin(), backward.end());
  roots.insert(roots.end(), order.begin(), order.end());
  return ir::topological_order(roots);
}

}  // namespace frit::passes
