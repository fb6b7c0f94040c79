#include <algorithm>

#include "passes/passes.hpp"

namespace frit::passes {
namespace {

using ir::Expr;
using ir::Kernel;

/// Appends a kernel for each run of reductions that do not need each other, and a map for the
/// stores along the rows.
void append_walks(ir::Program& program, std::vector<Kernel>& kernels, const Kernel& kernel) {
  ir::Bindings earlier, results;
  for (const ir::Reduction& reduction : kernel.reductions) {
    if (results.empty() || (ir::substitute(reduction.body, earlier)->uses & ir::uses_value) != 0) {
      earlier = results;
      kernels.push_back(kernel);
      kernels.back().reductions.clear();
      kernels.back().stores.clear();
    }
    const DType dtype = reduction.result->dtype;
    const int buffer = program.add_buffer(dtype, ir::extents_of(kernel.outer));
    kernels.back().reductions.push_back(
        {reduction.op, ir::substitute(reduction.body, earlier), reduction.result});
    kernels.back().stores.push_back({buffer, kernel.outer, reduction.result});
    results[reduction.result] = ir::load(buffer, dtype, kernel.outer);
  }
  Kernel& last = kernels.back();
  Kernel map{.outer = kernel.outer, .origins = kernel.origins};
  map.outer.insert(
      reads_long_columns(kernel, program.buffers) ? map.outer.begin() : map.outer.end(),
      kernel.inner.begin(), kernel.inner.end());
  for (const ir::Store& store : kernel.stores)
    (kernel.spans_inner(store) ? map : last).stores.push_back(store);
  last = last.transformed([&](const Expr& expr) { return ir::substitute(expr, earlier); });
  // What is the same along a row is computed once for it.
  const std::function<Expr(const Expr&)> stored = [&](const Expr& expr) {
    if ((expr->uses & ir::uses_value) == 0) return expr;
    if (const auto found = results.find(expr); found != results.end()) return found->second;
    if ((expr->uses & ir::axis_mask(kernel.inner)) == 0 && is_float(expr->dtype)) {
      const int buffer = program.add_buffer(expr->dtype, ir::extents_of(kernel.outer));
      last.stores.push_back({buffer, kernel.outer, ir::substitute(expr, earlier)});
      return results[expr] = ir::load(buffer, expr->dtype, kernel.outer);
    }
    ir::Exprs args;
    for (const Expr& arg : expr->args) args.push_back(stored(arg));
    return results[expr] = ir::rebuild(expr, std::move(args));
  };
  map = map.transformed(stored);
  if (!map.stores.empty()) kernels.push_back(std::move(map));
}

}  // namespace

void unfuse_long_rows(ir::Program& program, int64_t most_rows, int64_t shortest) {
  const auto is_aliased = [&](int buffer) { return program.buffers[buffer].aliased; };
  replace_kernels(program, [&](Kernel kernel, std::vector<Kernel>& kernels) {
    const bool is_long = (ir::product(ir::extents_of(kernel.outer))->typical <= most_rows ||
                          reads_short_runs(kernel, program.buffers)) &&
                         ir::product(ir::extents_of(kernel.inner))->typical >= shortest;
    if (kernel.pattern == ir::Pattern::reduce && !kernel.reductions.empty() &&
        kernel.revisits_row() && (is_long || reads_long_columns(kernel, program.buffers)) &&
        std::ranges::none_of(kernel.writes(), is_aliased)) {
      append_walks(program, kernels, kernel);
    } else {
      kernels.push_back(std::move(kernel));
    }
  });
}

}  // namespace frit::passes
