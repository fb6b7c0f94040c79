#include "passes/passes.hpp"

namespace frit::passes {

using ir::Expr;
using ir::Op;

namespace {

void set_contraction(ir::Kernel& kernel, const Expr& left, const Expr& right, const Expr& result) {
  kernel.attention.reset();
  kernel.reductions = {{Op::add, left * right, result}};
  kernel.pattern = ir::Pattern::contraction;
  if (kernel.reductions[0].body->op != Op::multiply || ir::contraction_axes(kernel).rows.empty() ||
      ir::contraction_axes(kernel).columns.empty()) {
    kernel.pattern = ir::Pattern::reduce;
  }
}

/// Appends a contraction that stores `value`, a function of `product`, and returns a load of that.
Expr append_product(ir::Program& program, std::vector<ir::Kernel>& kernels,
                    const ir::Kernel& attention, const ir::Exprs& axes,
                    const ir::Attention::Slope& operands, const Expr& product, const Expr& value,
                    DType dtype) {
  const int buffer = program.add_buffer(dtype, ir::extents_of(axes));
  ir::Kernel kernel{.outer = axes,
                    .inner = operands.depth,
                    .stores = {{buffer, axes, value}},
                    .operand_type = attention.operand_type,
                    .origins = attention.origins};
  set_contraction(kernel, operands.query, operands.key, product);
  kernels.push_back(std::move(kernel));
  return ir::load(buffer, value->dtype, axes);
}

void append_unfused_attention(ir::Program& program, std::vector<ir::Kernel>& kernels,
                              ir::Kernel attention) {
  ir::Attention parts = attention.attention.value_or(ir::Attention{});
  const DType dtype = parts.score->dtype;
  const Expr key = attention.inner.at(0), zero = ir::number(dtype, 0);
  const Expr is_seen = less_equal(parts.first, key) & less(key, parts.end);
  parts.guard_value(key);
  ir::Exprs rows = attention.outer;
  std::erase_if(rows, [&](const Expr& axis) { return !parts.weighs_along(axis); });
  ir::Exprs all = rows;
  all.push_back(key);
  const auto store_scores = [&](const Expr& value, DType stored) {
    return append_product(program, kernels, attention, all, {parts.depth, parts.query, parts.key},
                          parts.product, value, stored);
  };
  Expr weights;
  if (parts.weight) {
    ir::Bindings known{{parts.exponential(), ir::apply(Op::exp, {parts.score})}};
    if (parts.slope) {
      known[parts.slope_product()] = append_product(program, kernels, attention, all, *parts.slope,
                                                    parts.product, parts.product, dtype);
    }
    weights = store_scores(select(is_seen, ir::substitute(parts.weight, known), zero),
                           attention.operand_type);
  } else {
    const Expr hidden = ir::identity(Op::maximum, dtype);
    const Expr score = store_scores(select(is_seen, parts.score, hidden), dtype);
    const Expr largest = ir::value(0, dtype), total = ir::value(1, dtype);
    const Expr weight = ir::apply(Op::exp, {score - largest});
    const Expr counts = parts.counts(select(equal(largest, hidden), zero, total), key);
    const int probabilities = program.add_buffer(attention.operand_type, ir::extents_of(all));
    ir::Kernel softmax{.pattern = ir::Pattern::reduce,
                       .outer = rows,
                       .inner = attention.inner,
                       .reductions = {{Op::maximum, score, largest}, {Op::add, weight, total}},
                       .stores = {{probabilities, all, select(counts, weight / total, zero)}},
                       .origins = attention.origins};
    for (const ir::Store& store : attention.stores) {
      if (parts.is_per_query(store))
        softmax.stores.push_back(
            {store.buffer, store.indices, store.value == parts.peak() ? largest : total});
    }
    std::erase_if(attention.stores,
                  [&](const ir::Store& store) { return parts.is_per_query(store); });
    kernels.push_back(std::move(softmax));
    weights = ir::load(probabilities, dtype, all);
  }
  set_contraction(attention, weights, parts.value, parts.result);
  if (!attention.stores.empty()) kernels.push_back(std::move(attention));
}

}  // namespace

void expand_attention(ir::Program& program,
                      const std::function<bool(const ir::Kernel&)>& stays_fused) {
  replace_kernels(program, [&](ir::Kernel kernel, std::vector<ir::Kernel>& kernels) {
    if (kernel.attention && !stays_fused(kernel)) {
      append_unfused_attention(program, kernels, std::move(kernel));
    } else {
      kernels.push_back(std::move(kernel));
    }
  });
}

}  // namespace frit::passes
