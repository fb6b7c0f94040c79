#include <algorithm>

#include "schedule/gpu/scheduling.hpp"

namespace frit::schedule::gpu {
namespace {

using ir::Expr;

bool is_plain_vector_product(const ir::Kernel& kernel, const ir::Buffers& buffers) {
  return kernel.pattern == ir::Pattern::reduce && kernel.schedule.empty() &&
         kernel.reductions.size() == 1 && kernel.inner.size() == 1 &&
         kernel.reductions[0].op == ir::Op::add &&
         kernel.reductions[0].body->op == ir::Op::multiply && !kernel.outer.empty() &&
         ir::is_constant(kernel.right(), buffers) &&
         !ir::depends_on(kernel.left(), kernel.outer.back()) &&
         std::ranges::none_of(kernel.stores, [&](const ir::Store& store) {
           return kernel.spans_inner(store) || buffers[store.buffer].aliased;
         });
}

}  // namespace

std::optional<ir::Kernel> paired(ir::Kernel first, const ir::Kernel& second) {
  if (first.outer != second.outer || first.inner != second.inner || first.left() != second.left())
    return {};
  const Expr sum = second.reductions[0].result;
  ir::Bindings replaced{{sum, ir::value(sum->id + 1, sum->dtype)}};
  for (const ir::Store& store : first.stores) {
    if (store.valid.is_true() && store.combine == ir::Op::constant)
      replaced[ir::load(store.buffer, store.value->dtype, store.indices)] = store.value;
  }
  const ir::Kernel moved =
      second.transformed([&](const Expr& expr) { return ir::substitute(expr, replaced); });
  const std::vector<int> reads = moved.reads(), written = first.writes();
  if (first.reductions[0].result != sum ||
      std::ranges::find_first_of(reads, written) != reads.end())
    return {};
  first.reductions.push_back({ir::Op::add, moved.reductions[0].body, replaced[sum]});
  first.stores.insert(first.stores.end(), moved.stores.begin(), moved.stores.end());
  first.origins.insert(first.origins.end(), second.origins.begin(), second.origins.end());
  return first;
}

void pair_vector_products(ir::Program& program) {
  const ir::Buffers& buffers = program.buffers;
  int last = -1;
  passes::replace_kernels(program, [&](ir::Kernel kernel, std::vector<ir::Kernel>& kernels) {
    if (buffers[kernel.stores[0].buffer].constant) return kernels.push_back(std::move(kernel));
    const bool is_product = is_plain_vector_product(kernel, buffers);
    if (const auto both = is_product && last >= 0 ? paired(kernels[last], kernel) : std::nullopt) {
      kernels.erase(kernels.begin() + last);
      kernels.push_back(*both);
      last = -1;
      return;
    }
    last = is_product ? count(kernels) : -1;
    kernels.push_back(std::move(kernel));
  });
}

}  // namespace frit::schedule::gpu
