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

/// Appends `first`, which is `kernel` with the `added` axes outside, and has `kernel` reduce those.
void reduce_partials(ir::Program& program, std::vector<Kernel>& kernels, Kernel first,
                     Kernel& kernel, const Exprs& added) {
  first.stores.clear();
  for (ir::Reduction& reduction : kernel.reductions) {
    const int partial = program.add_buffer(reduction.result->dtype, ir::extents_of(first.outer));
    first.stores.push_back({partial, first.outer, reduction.result});
    reduction.body = ir::load(partial, reduction.result->dtype, first.outer);
  }
  kernel.inner = added;
  kernel.pattern = ir::Pattern::reduce;
  kernels.push_back(std::move(first));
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
    int64_t chunk = open_chunk > 0 && whole->extent->is_open_above() && first.inner.size() == 1
                        ? open_chunk
                        : round_up(ceil_div(whole->extent->typical, parts),
                                   first.inner.size() == 1 ? widest_vectors : 1);
    // Equal parts need no guard.
    for (int64_t even = chunk;
         first.inner.size() > 1 && whole->extent.known() && even <= chunk + chunk / 2; ++even) {
      if (whole->extent->low % even != 0) continue;
      chunk = even;
      break;
    }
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
  reduce_partials(program, kernels, std::move(first), kernel, added);
  return true;
}

/// How many parts keep the processor busy, if vectors lie across the results.
int64_t column_parts(const Kernel& kernel, const SplitLimits& limits) {
  constexpr int64_t results_together = 64, shortest_part = 256;
  const int64_t bundles =
      ceil_div(ir::product(ir::extents_of(kernel.outer))->typical, results_together);
  const int64_t length = ir::product(ir::extents_of(kernel.inner))->typical;
  const int64_t parts = std::min(ceil_div(limits.parallelism / 4, std::max<int64_t>(bundles, 1)),
                                 length / shortest_part);
  return std::max(parts, ceil_div(length, limits.longest));
}

/// Gives each place of the short runs a result of its own at first, so that vectors can lie across
/// all the results.
void split_off_runs(ir::Program& program, std::vector<Kernel>& kernels, Kernel& kernel,
                    const SplitLimits& limits) {
  const Expr run = kernel.inner.back();
  kernel.inner.pop_back();
  kernel.outer.push_back(run);
  if (!split_off_parts(program, kernels, kernel, column_parts(kernel, limits)))
    reduce_partials(program, kernels, kernel, kernel, {});
  kernel.outer.pop_back();
  kernel.inner.push_back(run);
}

}  // namespace

bool reads_short_runs(const Kernel& kernel, const ir::Buffers& buffers) {
  constexpr int64_t line_bytes = 64;
  if (kernel.pattern != ir::Pattern::reduce || kernel.reductions.empty() || kernel.outer.empty() ||
      kernel.inner.size() < 2)
    return false;
  const Expr& run = kernel.inner.back();
  return std::ranges::any_of(
      ir::collect({kernel.reductions[0].body}, ir::Op::load), [&](const Expr& load) {
        const ir::Buffer& buffer = buffers[load->id];
        const Expr offset = buffer.offset({load->args.begin() + 1, load->args.end()});
        return !buffer.constant && ir::stride_of(offset, run) == Expr(1) &&
               ir::stride_of(offset, kernel.outer.back()) == run->extent &&
               run->extent->high < line_bytes / static_cast<int64_t>(size_of(buffer.dtype));
      });
}

bool reads_long_columns(const Kernel& kernel, const ir::Buffers& buffers) {
  constexpr int64_t shortest = 2048, fewest_columns = 16, most_columns = 4096;
  if (kernel.pattern != ir::Pattern::reduce || kernel.reductions.empty() || kernel.outer.empty() ||
      !kernel.schedule.empty() || ir::product(ir::extents_of(kernel.inner))->low < shortest ||
      kernel.outer.back()->extent->low < fewest_columns ||
      ir::product(ir::extents_of(kernel.outer))->high > most_columns)
    return false;
  return std::ranges::any_of(
      ir::collect({kernel.reductions[0].body}, ir::Op::load), [&](const Expr& load) {
        const ir::Buffer& buffer = buffers[load->id];
        const Expr offset = buffer.offset({load->args.begin() + 1, load->args.end()});
        return !buffer.constant && ir::depends_on(offset, kernel.inner.back()) &&
               ir::stride_of(offset, kernel.outer.back()) == Expr(1);
      });
}

void split_long_reductions(ir::Program& program, const SplitLimits& first_limits) {
  replace_kernels(program, [&](Kernel kernel, std::vector<Kernel>& kernels) {
    SplitLimits limits = first_limits;
    if (ir::product(ir::extents_of(kernel.inner))->typical > limits.shortest &&
        kernel.schedule.empty() && !kernel.revisits_row() && !kernel.rare_case &&
        reads_short_runs(kernel, program.buffers))
      split_off_runs(program, kernels, kernel, limits);
    // Below this, a second launch costs more than idle multiprocessors do.
    constexpr int64_t many_elements = 1 << 20;
    const Expr elements =
        ir::product(ir::extents_of(kernel.outer)) * ir::product(ir::extents_of(kernel.inner));
    if (limits.cuts_columns && elements->typical >= many_elements &&
        reads_long_columns(kernel, program.buffers) &&
        split_off_parts(program, kernels, kernel, column_parts(kernel, limits)))
      limits.parallelism = 1;
    while (split_off_parts(program, kernels, kernel, part_count(kernel, limits), limits.shortest))
      limits.parallelism = 1;
    kernels.push_back(std::move(kernel));
  });
}

Kernel detach_epilogue(ir::Program& program, Kernel& kernel) {
  const Expr result = kernel.reductions.at(0).result;
  const int sums = program.add_buffer(result->dtype, ir::extents_of(kernel.outer));
  const Kernel map{.outer = kernel.outer, .stores = kernel.stores, .origins = kernel.origins};
  kernel.stores = {{sums, kernel.outer, result}};
  return map.transformed([&](const Expr& expr) {
    return ir::substitute(expr, {{result, ir::load(sums, result->dtype, kernel.outer)}});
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
