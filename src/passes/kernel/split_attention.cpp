// Cuts attention's keys into parts, and leaves a second kernel to weigh the parts' results.
#include <algorithm>

#include "ir/extremes.hpp"
#include "passes/passes.hpp"

namespace frit::passes {

using ir::Expr;
using ir::Exprs;
using ir::Op;

namespace {

/// Leaves each part an equal share of the keys that any query of a head sees, so that the parts of
/// a cache are equally busy however much of it is filled.
void narrow_to_part(ir::Attention& attention, const Exprs& outer, const Expr& part, int64_t block) {
  Exprs queries = outer;
  std::erase_if(queries, [&](const Expr& axis) {
    return ir::depends_on(attention.key, axis) || ir::depends_on(attention.value, axis);
  });
  const Expr first = ir::extremes_of(attention.first, queries).least;
  const Expr length = maximum(ir::extremes_of(attention.end, queries).most - first, 0);
  const Expr share = ir::ceil_div(ir::ceil_div(length, block), part->extent) * block;
  attention.first = maximum(attention.first, first + minimum(part * share, length));
  attention.end = minimum(attention.end, first + (part + 1) * share);
}

}  // namespace

bool has_keys_of_its_own(const ir::Kernel& kernel, const Expr& queries) {
  const Expr& keys = kernel.inner.at(0)->extent;
  const Exprs shared = ir::collect({queries}, Op::symbol);
  const auto is_own = [&](const Expr& symbol) { return std::ranges::count(shared, symbol) == 0; };
  return keys.known() || std::ranges::any_of(ir::collect({keys}, Op::symbol), is_own);
}

void append_split_attention(ir::Program& program, std::vector<ir::Kernel>& kernels,
                            ir::Kernel kernel, const Expr& parts, int64_t block) {
  const ir::Attention whole = kernel.attention.value();
  const auto is_per_query = [&](const ir::Store& store) { return whole.is_per_query(store); };
  if (parts->high <= 1 || whole.weight || std::ranges::any_of(kernel.stores, is_per_query))
    return kernels.push_back(std::move(kernel));
  const DType dtype = whole.result->dtype;
  const Expr part = ir::axis(kernel.free_axis(), parts);
  ir::Kernel first = kernel;
  ir::Attention& attention = first.attention.value();
  narrow_to_part(attention, kernel.outer, part, block);
  first.outer.insert(first.outer.begin(), part);
  Exprs queries = first.outer;
  std::erase_if(queries, [&](const Expr& axis) {
    return axis != part && !attention.weighs_along(axis) && ir::depends_on(attention.value, axis);
  });
  // In a call with one part, that stores the results itself, and the second kernel has no work.
  const Expr is_split = ir::less(1, parts);
  for (ir::Store& store : first.stores) store.valid = store.valid & ~is_split;
  if (is_split.is_true()) first.stores.clear();
  const auto keep = [&](const Exprs& axes, const Expr& value) {
    first.stores.push_back(
        {program.add_buffer(dtype, ir::extents_of(axes)), axes, value, is_split});
    return ir::load(first.stores.back().buffer, dtype, axes);
  };
  const Expr mean = keep(first.outer, attention.result);
  const Expr peak = keep(queries, attention.peak());
  const Expr total = keep(queries, attention.total());
  kernels.push_back(std::move(first));

  const Expr largest = ir::value(0, dtype), weights = ir::value(1, dtype);
  const Expr sum = ir::value(2, dtype), zero = ir::number(dtype, 0);
  const Expr shift = select(equal(largest, ir::identity(Op::maximum, dtype)), zero, largest);
  const Expr weight = total * ir::apply(Op::exp, {peak - shift});
  const Expr result = select(whole.counts(weights, kernel.inner[0]), sum / weights, zero);
  for (ir::Store& store : kernel.stores)
    store.value = ir::substitute(store.value, {{whole.result, result}});
  if (!is_split.is_true())
    kernel.outer.insert(kernel.outer.begin(), ir::axis(part->id + 1, minimum(parts - 1, 1)));
  kernels.push_back(
      {.pattern = ir::Pattern::reduce,
       .outer = kernel.outer,
       .inner = {part},
       .reductions = {{Op::maximum, peak, largest},
                      {Op::add, weight, weights},
                      {Op::add, select(equal(total, zero), zero, weight * mean), sum}},
       .stores = kernel.stores,
       .origins = kernel.origins,
       .tuning_key = kernel.tuning_key});
}

}  // namespace frit::passes
