// A softmax of a very long row is a kernel for its sum and then a map, and both compute the
// exponentials. Memory is cheaper than that.
#include <algorithm>

#include "schedule/common/axis_lists.hpp"
#include "schedule/cpu/context.hpp"
#include "schedule/cpu/scheduling.hpp"

namespace frit::schedule::cpu {
namespace {

using ir::Expr;
using ir::Exprs;

/// The term of `sum` as `map` has it, if both walk the same elements and `map` computes it too.
Expr shared_term(const ir::Kernel& sum, const ir::Kernel& map, const ir::Buffers& buffers) {
  const Exprs walked = joined(sum.outer, sum.inner);
  if (sum.pattern != ir::Pattern::reduce || sum.reductions.size() != 1 || !sum.feeders.empty() ||
      !sum.schedule.empty() || sum.revisits_row() || map.pattern != ir::Pattern::map ||
      ir::extents_of(walked) != ir::extents_of(map.outer) ||
      !is_transcendental(sum.reductions[0].body->op) ||
      std::ranges::any_of(sum.writes(), [&](int buffer) { return buffers[buffer].aliased; }))
    return {};
  const Expr term = ir::substitute(sum.reductions[0].body, ir::bind(walked, map.outer));
  const Exprs alike = ir::collect(map.expressions(), term->op);
  return std::ranges::count(alike, term) > 0 ? term : Expr();
}

}  // namespace

void keep_costly_terms(ir::Program& program) {
  passes::replace_kernels(program, [&](ir::Kernel map, std::vector<ir::Kernel>& kernels) {
    if (const Expr term =
            kernels.empty() ? Expr() : shared_term(kernels.back(), map, program.buffers)) {
      ir::Kernel sum = std::move(kernels.back());
      kernels.pop_back();
      const int kept = ir::materialize(program, kernels, map.outer, term, term->dtype);
      kernels.back().origins = sum.origins;
      sum.reductions[0].body = ir::load(kept, term->dtype, joined(sum.outer, sum.inner));
      kernels.push_back(std::move(sum));
      map = map.transformed([&](const Expr& expr) {
        return ir::substitute(expr, {{term, ir::load(kept, term->dtype, map.outer)}});
      });
    }
    kernels.push_back(std::move(map));
  });
}

}  // namespace frit::schedule::cpu
