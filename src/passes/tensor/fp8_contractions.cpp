#include "passes/tensor/fp8_contractions.hpp"

namespace frit::passes {
namespace {

/// The same views of the 8-bit floats that an operand widens, or null.
ir::Value fp8_source(ir::Value operand) {
  ir::Values views;
  while (!is_fp8(operand->dtype)) {
    const bool is_view = operand->primitive == ir::Primitive::view;
    const bool is_cast =
        operand->primitive == ir::Primitive::pointwise && operand->op == ir::Op::cast;
    if (!is_float(operand->dtype) || (!is_view && !is_cast)) return nullptr;
    if (is_view) views.push_back(operand);
    operand = ir::Value(operand->inputs[0]);
  }
  for (; !views.empty(); views.pop_back()) {
    const ir::Expr& fill = views.back()->view.fill;
    if (cast(cast(fill, operand->dtype), fill->dtype) != fill) return nullptr;
    operand = ir::view(operand, views.back()->shape, views.back()->view);
  }
  return operand;
}

}  // namespace

ir::Graph narrow_fp8_contractions(const ir::Graph& graph) {
  return ir::rewritten(graph, [](const ir::Value& node) {
    if (node->primitive != ir::Primitive::contract || !is_float(node->dtype)) return node;
    const ir::Value left = fp8_source(node->inputs[0]);
    const ir::Value right = left ? fp8_source(node->inputs[1]) : nullptr;
    if (!right) return node;
    ir::Value narrow = ir::contract(left, right, node->axes, node->dtype);
    narrow->origin = node->origin;
    return narrow;
  });
}

}  // namespace frit::passes
