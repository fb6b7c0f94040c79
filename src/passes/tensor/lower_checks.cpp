// Checks cost the kernels that use the indices nothing. Those still skip an index that is out of
// range, so they stay within their buffers, while a reduction beside them looks for one.
#include <algorithm>
#include <unordered_set>

#include "ir/element.hpp"
#include "passes/passes.hpp"

namespace frit::passes {
namespace {

using ir::Expr;
using ir::Primitive;
using ir::Value;

/// Whether a view shows every element of its source, and nothing else.
bool shows_all(const ir::Node& view) {
  if (!view.view.valid.is_true() || ir::product(view.shape)->low == 0) return false;
  if (view.view.inverse) return true;
  std::uint64_t seen = 0;
  for (int d = 0; d < count(view.view.indices); ++d) {
    const Expr& index = view.view.indices[d];
    const Expr& size = view.inputs[0]->shape[d];
    if (size.known() == 1) continue;
    if (index->op != ir::Op::axis || index->extent != size || (seen & index->uses) != 0)
      return false;
    seen |= index->uses;
  }
  return true;
}

/// `element`, which is a function of `leaf`, with `numbers` in the place of that.
Value pointwise_from(const Expr& element, const Expr& leaf, const Value& numbers) {
  std::unordered_map<Expr, Value, ir::ExprHash> nodes{{leaf, numbers}};
  const auto node_for = [&](const Expr& part) {
    return nodes.contains(part) ? nodes.at(part) : ir::formula(numbers->shape, part);
  };
  ir::visit({element}, [&](const Expr& part) {
    if (part == leaf || (part->uses & ir::uses_value) == 0) return;
    ir::Values operands;
    for (const Expr& arg : part->args) operands.push_back(node_for(arg));
    nodes[part] = part->op == ir::Op::cast ? ir::cast(operands[0], part->dtype)
                                           : ir::pointwise(part->op, std::move(operands));
  });
  return node_for(element);
}

Value status_of(const Value& numbers, const ir::Check& check, int place, int checks) {
  const Expr leaf = ir::value(0, numbers->dtype);
  const Expr number = ir::widened_index(leaf);
  const Expr code = select(check.admits(number), 0, ir::status_code(number, place, checks));
  std::vector<int> axes;
  while (count(axes) < numbers->rank()) axes.push_back(count(axes));
  return ir::reduce(ir::Op::maximum, pointwise_from(code, leaf, numbers), axes);
}

}  // namespace

ir::Checks lower_checks(ir::Graph& graph) {
  const ir::Values order = ir::topological_order(graph.outputs);
  if (std::ranges::none_of(order, [](const Value& node) { return node->check != nullptr; }))
    return {};
  std::unordered_map<const ir::Node*, Value> plain;
  // Equal nodes have equal keys, so that layers which check the same positions do so once.
  std::unordered_map<const ir::Node*, Digest> keys;
  std::unordered_set<Digest, DigestHash> done;
  ir::Checks checks;
  ir::Values checked;
  for (const Value& node : order) {
    ir::Values inputs;
    for (const Value& input : node->inputs) inputs.push_back(plain.at(input.get()));
    if (!node->check) {
      Digest key = ir::signature_of(*node);
      if (node->primitive <= Primitive::constant || node->foreign) key.add(plain.size());
      for (const Value& input : inputs) key.add(keys.at(input.get()));
      keys[(plain[node.get()] = ir::with_inputs(node, std::move(inputs))).get()] = key;
      continue;
    }
    Value numbers = plain[node.get()] = inputs[0];
    while (numbers->primitive == Primitive::view && shows_all(*numbers))
      numbers = Value(numbers->inputs[0]);
    const ir::Check& check = *node->check;
    Digest key = keys.at(numbers.get());
    if (!done.insert(key.add(check.size->digest).add(static_cast<int>(check.kind))).second)
      continue;
    checks.push_back(check);
    checked.push_back(numbers);
  }
  for (Value& output : graph.outputs) output = plain.at(output.get());
  // The maximum of no elements is the lowest number.
  Value status = ir::formula({}, 0);
  for (int place = 0; place < count(checks); ++place) {
    status = ir::pointwise(
        ir::Op::maximum, {status, status_of(checked[place], checks[place], place, count(checks))});
  }
  ir::label({status}, "range checks");
  graph.outputs.push_back(status);
  return checks;
}

}  // namespace frit::passes
