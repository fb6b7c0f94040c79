#include "schedule/common/padded_load.hpp"

#include <algorithm>

#include "schedule/common/axis_lists.hpp"

namespace frit::schedule {

using ir::Expr;

namespace {

/// The first value of an index and how many it spans, if it grows with each of its axes.
std::optional<std::pair<Expr, Expr>> span_of(const Expr& index) {
  Expr first = index, size = 1;
  for (const Expr& axis : ir::collect({index}, ir::Op::axis)) {
    const int64_t stride = ir::stride_of(index, axis).value_or(0).known().value_or(0);
    if (stride <= 0) return {};
    first = first - axis * stride;
    size = size + (axis->extent - 1) * stride;
  }
  if (!first.known() || size->low < 0) return {};
  return std::pair(first, size);
}

}  // namespace

PaddedLoad::PaddedLoad(const Expr& left) : load(left), fill(ir::number(left->dtype, 0)) {
  if (left->op != ir::Op::select || left->args[1]->op != ir::Op::load ||
      left->args[1]->args[0] != left->args[0] || (left->args[2]->uses & ir::uses_axes) != 0)
    return;
  load = left->args[1];
  fill = left->args[2];
}

Expr PaddedLoad::at(const ir::Exprs& indices, const Expr& inside) const {
  return ir::select(inside, ir::load(load->id, load->dtype, indices, inside), fill);
}

std::optional<std::vector<std::pair<Expr, Expr>>> PaddedLoad::spans(const ir::Shape& shape) const {
  const ir::Exprs indices = indices_of(load);
  std::vector<std::pair<Expr, Expr>> all;
  Expr bounds = ir::truth(true);
  for (int d = 0; d < count(shape); ++d) {
    const Expr bound = ir::in_range(indices[d], shape[d]);
    const auto span = bound.is_true() ? std::pair(Expr(0), shape[d]) : span_of(indices[d]);
    if (!span) return {};
    all.push_back(*span);
    bounds = bounds & bound;
  }
  if (!std::ranges::is_permutation(ir::conjuncts(bounds), ir::conjuncts(load->args[0]))) return {};
  return all;
}

}  // namespace frit::schedule
