#include <algorithm>

#include "schedule/common/axis_lists.hpp"
#include "schedule/cpu/context.hpp"
#include "schedule/cpu/scheduling.hpp"

namespace frit::schedule::cpu {
namespace {

using ir::Expr;
using ir::Exprs;

/// The outer axes of attention: those that pick a query, a feature of the values, or neither.
struct AxisRoles {
  explicit AxisRoles(const ir::Kernel& kernel) {
    const ir::Attention parts = kernel.attention.value_or(ir::Attention{});
    depth = parts.depth;
    const auto slope = parts.slope.value_or(ir::Attention::Slope{depth, parts.query, parts.key});
    slope_depth = slope.depth;
    for (const Expr& axis : kernel.outer) {
      const bool shared = !ir::depends_on(parts.key, axis) && !ir::depends_on(parts.value, axis) &&
                          !ir::depends_on(slope.key, axis);
      (!parts.weighs_along(axis) ? features : shared ? queries : batch).push_back(axis);
    }
    // Heads go innermost, so that the queries of a tile see nearly the same keys.
    std::stable_partition(queries.begin(), queries.end(), [&](const Expr& axis) {
      return ir::depends_on(parts.first, axis) || ir::depends_on(parts.end, axis);
    });
  }

  Exprs batch, queries, features;
  Exprs depth, slope_depth;  ///< not outer axes: those of the products
};

/// Into how many parts to cut the keys of a few queries, so that each core gets as many tasks.
Expr key_parts(const Expr& batch, const Expr& keys, const Target& target) {
  constexpr int64_t shortest_part = 256;
  constexpr int64_t tasks_per_core = 8;
  if (target.cores == 1) return 1;
  return select(less(batch, tasks_per_core * target.cores),
                maximum(minimum(keys / shortest_part, target.cores), 1), 1);
}

}  // namespace

bool takes_attention(const ir::Kernel& kernel) {
  constexpr int64_t most_features = 1024;
  const AxisRoles axes(kernel);
  const auto is_moderate = [](const Exprs& list) {
    return !list.empty() && size_of(list).known().value_or(most_features + 1) <= most_features;
  };
  return is_moderate(axes.features) && is_moderate(axes.depth) && is_moderate(axes.slope_depth);
}

void schedule_attention(ir::Program& program, const Target& target) {
  static constexpr int64_t few_queries = 8;
  static constexpr int64_t block = 64;
  passes::replace_kernels(program, [&](ir::Kernel kernel, std::vector<ir::Kernel>& kernels) {
    if (!kernel.attention) return kernels.push_back(std::move(kernel));
    const AxisRoles axes(kernel);
    const Expr queries = size_of(axes.queries);
    const bool is_gradient = static_cast<bool>(kernel.attention->weight);
    merge_axes(kernel, axes.depth);
    if (axes.slope_depth != axes.depth) merge_axes(kernel, axes.slope_depth);
    Exprs outer = axes.batch;
    if (!axes.queries.empty()) outer.push_back(merge_axes(kernel, axes.queries));
    outer.push_back(merge_axes(kernel, axes.features));
    kernel.outer = outer;
    AttentionSchedule chosen{.has_queries = !axes.queries.empty()};
    Expr parts = 1;
    if (!is_gradient && queries->low <= few_queries &&
        passes::has_keys_of_its_own(kernel, queries)) {
      chosen.few_queries = few_queries;
      parts = select(less_equal(queries, few_queries),
                     key_parts(size_of(axes.batch), kernel.inner[0]->extent, target), 1);
    }
    kernel.schedule = ir::Schedule(chosen);
    passes::append_split_attention(program, kernels, std::move(kernel), parts, block);
  });
}

}  // namespace frit::schedule::cpu
