#include <algorithm>

#include "passes/passes.hpp"

namespace frit::passes {
namespace {

using ir::Expr;
using ir::Kernel;

/// Appends a kernel for each reduction, and a map for the stores of each kind.
void append_walks(ir::Program& program, std::vector<Kernel>& kernels, const Kernel& kernel) {
  ir::Bindings results;
  for (const ir::Reduction& reduction : kernel.reductions) {
    const DType dtype = reduction.result->dtype;
    const int buffer = program.add_buffer(dtype, ir::extents_of(kernel.outer));
    Kernel& walk = kernels.emplace_back(kernel);
    walk.reductions = {{reduction.op, ir::substitute(reduction.body, results), reduction.result}};
    walk.stores = {{buffer, kernel.outer, reduction.result}};
    results[reduction.result] = ir::load(buffer, dtype, kernel.outer);
  }
  for (const bool spans : {false, true}) {
    Kernel map{.outer = kernel.outer, .origins = kernel.origins};
    if (spans) map.outer.insert(map.outer.end(), kernel.inner.begin(), kernel.inner.end());
    for (const ir::Store& store : kernel.stores) {
      if (kernel.spans_inner(store) == spans) map.stores.push_back(store);
    }
    if (map.stores.empty()) continue;
    kernels.push_back(
        map.transformed([&](const Expr& expr) { return ir::substitute(expr, results); }));
  }
}

}  // namespace

void unfuse_long_rows(ir::Program& program, int64_t most_rows, int64_t shortest) {
  const auto is_aliased = [&](int buffer) { return program.buffers[buffer].aliased; };
  replace_kernels(program, [&](Kernel kernel, std::vector<Kernel>& kernels) {
    if (kernel.pattern == ir::Pattern::reduce && kernel.revisits_row() &&
        (ir::product(ir::extents_of(kernel.outer))->typical <= most_rows ||
         reads_short_runs(kernel, program.buffers)) &&
        ir::product(ir::extents_of(kernel.inner))->typical >= shortest &&
        std::ranges::none_of(kernel.writes(), is_aliased)) {
      append_walks(program, kernels, kernel);
    } else {
      kernels.push_back(std::move(kernel));
    }
  });
}

}  // namespace frit::passes
