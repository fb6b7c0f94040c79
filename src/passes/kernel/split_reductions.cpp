// Cuts a reduction or a contraction into parts, and leaves a second kernel to combine them.
#include <algorithm>

#include "passes/passes.hpp"

namespace frit::passes {
namespace {

using ir::Expr;
using ir::Exprs;
using ir::Kernel;

/// How many parts to cut the kernel's reductions into; 1 to leave them.
int64_t part_count(const Kernel& kernel, const SplitLimits& limits) {
  if (kernel.pattern != ir::Pattern::reduce || kernel.reductions.empty() ||
      !kernel.schedule.empty())
    return 1;
  const int64_t length = ir::product(ir::extents_of(kernel.inner))->typical;
  const int64_t results = std::clamp<int64_t>(ir::product(ir::extents_of(kernel.outer))->typical, 1,
                                              limits.parallelism);
  // A few results of an open length would leave the processor idle, should that turn out long.
  constexpr int64_t idle_share = 16;
  const Expr first = kernel.inner.empty() ? Expr(1) : kernel.inner[0]->extent;
  if (first->is_open_above() && results <= limits.parallelism / idle_share &&
      is_float(kernel.reductions[0].result->dtype) &&
      ir::product(ir::extents_of(kernel.outer)).known())
    return std::max<int64_t>(first->typical, 2);
  if (length <= limits.shortest) return 1;
  return std::max((length - 1) / limits.longest + 1,
                  std::min(ceil_div(limits.parallelism, results), length / limits.finest));
}

/// Appends a kernel that reduces about `parts` parts, and makes `kernel` reduce its results.
/// Returns whether it did. If given, `open_chunk` is the length of a part of an open axis.
bool split_off_parts(ir::Program& program, std::vector<Kernel>& kernels, Kernel& kernel,
                     int64_t parts, int64_t open_chunk = 0) {
  if (parts <= 1 || kernel.revisits_row() || kernel.rare_case) return false;
  // Whole axes become parts from the outermost on; the axis that would give too many is cut.
  Kernel first = kernel;
  Exprs added;
  while (first.inner.size() > 1 && first.inner[0]->extent->typical <= parts) {
    parts = ceil_div(parts, first.inner[0]->extent->typical);
    added.push_back(first.inner[0]);
    first.inner.erase(first.inner.begin());
  }
  if (parts > 1) {
    constexpr int64_t widest_vectors = 64;
    const Expr whole = first.inner[0];
    const int64_t chunk =
        open_chunk > 0 && whole->extent->is_open_above() && first.inner.size() == 1
            ? open_chunk
            : round_up(ceil_div(whole->extent->typical, parts),
                       first.inner.size() == 1 ? widest_vectors : 1);
    const Expr part = ir::axis(kernel.free_axis(), ir::ceil_div(whole->extent, chunk));
    const Expr within = ir::axis(kernel.free_axis() + 1, chunk);
    const Expr inside = less(part * chunk + within, whole->extent);
    for (ir::Reduction& reduction : first.reductions) {
      const auto cut = [&](const Expr& expr) {
        const Expr body =
            ir::guard_loads(ir::substitute(expr, {{whole, part * chunk + within}}), inside);
        return select(inside, body, ir::identity(reduction.op, body->dtype));
      };
      reduction.body = kernel.pattern == ir::Pattern::contraction
                           ? cut(kernel.left()) * cut(kernel.right())
                           : cut(reduction.body);
    }
    if (!part.known()) added.push_back(part);
    first.inner[0] = within;
  }
  if (added.empty()) return false;
  first.outer.insert(first.outer.begin(), added.begin(), added.end());
  first.stores.clear();
  for (ir::Reduction& reduction : kernel.reductions) {
    const int partial = program.add_buffer(reduction.result->dtype, ir::extents_of(first.outer));
    first.stores.push_back({partial, first.outer, reduction.result});
    reduction.body = ir::load(partial, reduction.result->dtype, first.outer);
  }
  kernel.inner = added;
  kernel.pattern = ir::Pattern::reduce;
  kernels.push_back(std::move(first));
  return true;
}

}  // namespace

void split_long_reductions(ir::Program& program, const SplitLimits& first_limits) {
  replace_kernels(program, [&](Kernel kernel, std::vector<Kernel>& kernels) {
    SplitLimits limits = first_limits;
    while (split_off_parts(program, kernels, kernel, part_count(kernel, limits), limits.shortest))
      limits.parallelism = 1;
    kernels.push_back(std::move(kernel));
  });
}

void split_contractions(ir::Program& program, const std::function<int64_t(const Kernel&)>& parts) {
  replace_kernels(program, [&](Kernel kernel, std::vector<Kernel>& kernels) {
    if (kernel.pattern == ir::Pattern::contraction)
      split_off_parts(program, kernels, kernel, parts(kernel));
    kernels.push_back(std::move(kernel));
  });
}

}  // namespace frit::passes
