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

void append_unfused_attention(ir::Program& program, std::vector<ir::Kernel>& kernels,
                              const ir::Kernel& attention) {
  ir::Attention parts = attention.attention.value_or(ir::Attention{});
  const DType dtype = parts.score->dtype;
  const Expr& key = attention.inner.at(0);
  parts.score = select(less_equal(parts.first, key) & less(key, parts.end), parts.score,
                       ir::identity(Op::maximum, dtype));
  parts.guard_value(key);
  ir::Exprs rows = attention.outer;
  std::erase_if(rows, [&](const Expr& axis) { return !parts.weighs_along(axis); });
  ir::Exprs all = rows;
  all.push_back(key);
  const int scores = program.add_buffer(dtype, ir::extents_of(all));
  const int probabilities = program.add_buffer(attention.operand_type, ir::extents_of(all));

  ir::Kernel first{.outer = all,
                   .inner = parts.depth,
                   .stores = {{scores, all, parts.score}},
                   .operand_type = attention.operand_type,
                   .origins = attention.origins};
  set_contraction(first, parts.query, parts.key, parts.product);
  kernels.push_back(std::move(first));

  const Expr score = ir::load(scores, dtype, all);
  const Expr largest = ir::value(0, dtype);
  const Expr total = ir::value(1, dtype);
  const Expr weight = ir::apply(Op::exp, {score - largest});
  const Expr zero = ir::number(dtype, 0);
  const Expr counts =
      parts.counts(select(equal(largest, ir::identity(Op::maximum, dtype)), zero, total), key);
  const Expr probability = select(counts, weight / total, zero);
  kernels.push_back({.pattern = ir::Pattern::reduce,
                     .outer = rows,
                     .inner = attention.inner,
                     .reductions = {{Op::maximum, score, largest}, {Op::add, weight, total}},
                     .stores = {{probabilities, all, probability}},
                     .origins = attention.origins});

  kernels.push_back(attention);
  set_contraction(kernels.back(), ir::load(probabilities, dtype, all), parts.value, parts.result);
}

}  // namespace

void expand_attention(ir::Program& program,
                      const std::function<bool(const ir::Kernel&)>& stays_fused) {
  replace_kernels(program, [&](ir::Kernel kernel, std::vector<ir::Kernel>& kernels) {
    if (kernel.attention && !stays_fused(kernel)) {
      append_unfused_attention(program, kernels, kernel);
    } else {
      kernels.push_back(std::move(kernel));
    }
  });
}

}  // namespace frit::passes
