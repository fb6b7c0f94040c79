// Walks over a whole Tensor-level graph.
#include <algorithm>
#include <unordered_set>

#include "ir/element.hpp"
#include "ir/node.hpp"
#include "ir/traverse.hpp"
#include "support/error.hpp"

namespace frit::ir {
namespace {

void verify_indices(const Node& node, int first, const Shape& shape) {
  FRIT_ASSERT(count(node.inputs) == first + node.inputs[0]->rank());
  for (int i = first; i < count(node.inputs); ++i) {
    FRIT_ASSERT(node.inputs[i]->dtype == i64 && node.inputs[i]->shape == shape);
  }
}

void verify_axes(const Exprs& exprs, const Shape& shape) {
  for (const Expr& axis : collect(exprs, Op::axis)) {
    FRIT_ASSERT(axis->id < count(shape) && axis->extent == shape[axis->id]);
  }
}

void verify(const Node& node) {
  for (const Expr& size : node.shape)
    FRIT_ASSERT(size->dtype == i64 && (size->uses & ~uses_symbol) == 0);
  switch (node.primitive) {
    case Primitive::formula: return verify_axes({node.formula}, node.shape);
    case Primitive::view:
      verify_axes(node.view.indices, node.shape);
      return verify_axes({node.view.valid}, node.shape);
    case Primitive::pointwise:
      for (int i = node.op == Op::select ? 1 : 0; i < count(node.inputs); ++i) {
        FRIT_ASSERT(node.inputs[i]->dtype == node.inputs.back()->dtype);
      }
      return;
    case Primitive::concat:
      for (const Value& part : node.inputs) {
        Shape shape = part->shape;
        shape.at(node.axes[0]) = node.shape[node.axes[0]];
        FRIT_ASSERT(part->dtype == node.dtype && shape == node.shape);
      }
      return;
    case Primitive::gather: return verify_indices(node, 1, node.shape);
    case Primitive::scatter: return verify_indices(node, 2, node.inputs[1]->shape);
    case Primitive::check:
      return FRIT_ASSERT(is_integer(node.dtype) && node.inputs.at(0)->dtype == node.dtype &&
                         node.inputs[0]->shape == node.shape);
    default: return;
  }
}

}  // namespace

Values topological_order(const Values& roots) {
  Values order;
  std::unordered_set<const Node*> seen;
  std::vector<std::pair<const Value*, std::size_t>> stack;
  for (const Value& root : roots) {
    if (seen.insert(root.get()).second) stack.emplace_back(&root, 0);
    while (!stack.empty()) {
      const Value& node = *stack.back().first;
      const std::size_t next = stack.back().second++;
      if (next == node->inputs.size()) {
        order.push_back(node);
        stack.pop_back();
      } else if (seen.insert(node->inputs[next].get()).second) {
        stack.emplace_back(&node->inputs[next], 0);
      }
    }
  }
  return order;
}

void label(const Values& roots, const std::string& origin) {
  const auto shared = std::make_shared<const std::string>(origin);
  Values pending = roots;
  while (!pending.empty()) {
    const Value node = std::move(pending.back());
    pending.pop_back();
    // Several threads may be importing the constants of one model.
    if (node->origin || node->primitive <= Primitive::constant) continue;
    node->origin = shared;
    pending.insert(pending.end(), node->inputs.begin(), node->inputs.end());
  }
}

Graph replaced(const Graph& graph, const std::function<Value(const Value&)>& replacement_or_null) {
  Values roots = graph.inputs;
  roots.insert(roots.end(), graph.outputs.begin(), graph.outputs.end());
  std::unordered_map<const Node*, Value> copies;
  const auto copies_of = [&](Values nodes) {
    for (Value& node : nodes) node = copies.at(node.get());
    return nodes;
  };
  for (const Value& node : topological_order(roots)) {
    const Value replacement = replacement_or_null(node);
    copies[node.get()] = replacement ? replacement : with_inputs(node, copies_of(node->inputs));
  }
  return {copies_of(graph.inputs), copies_of(graph.outputs)};
}

Exprs symbols_of(const Graph& graph) {
  Values roots = graph.inputs;
  roots.insert(roots.end(), graph.outputs.begin(), graph.outputs.end());
  Exprs exprs;
  for (const Value& node : topological_order(roots)) {
    exprs.insert(exprs.end(), node->shape.begin(), node->shape.end());
    exprs.insert(exprs.end(), node->view.indices.begin(), node->view.indices.end());
    exprs.push_back(node->formula ? node->formula : node->view.valid);
    if (!node->foreign) continue;
    for (const ForeignCall::Argument& argument : node->foreign->arguments)
      exprs.push_back(argument.bits);
  }
  return collect(exprs, Op::symbol);
}

void verify(const Graph& graph) {
  const std::unordered_set<Value> inputs(graph.inputs.begin(), graph.inputs.end());
  for (const Value& node : topological_order(graph.outputs)) {
    FRIT_ASSERT(node->primitive != Primitive::input || inputs.contains(node));
    verify(*node);
  }
}

Digest signature_of(const Node& node) {
  Digest digest;
  digest.add(
      static_cast<std::uint64_t>(node.primitive) | static_cast<std::uint64_t>(node.dtype) << 8 |
      static_cast<std::uint64_t>(node.op) << 16 | static_cast<std::uint64_t>(node.unique) << 24 |
      node.shape.size() << 32 | node.inputs.size() << 40);
  for (const Expr& size : node.shape) digest.add(size->digest);
  for (const int axis : node.axes) digest.add(axis);
  if (node.primitive == Primitive::formula) digest.add(node.formula->digest);
  if (const auto& check = node.check) {
    digest.add(check->subject).add(static_cast<int>(check->kind)).add(check->axis);
    digest.add(check->size->digest);
  }
  if (const auto& call = node.foreign) {
    digest.add(call->binary).add(call->entry).add(call->shared_bytes);
    for (int d = 0; d < count(call->grid); ++d) digest.add(call->grid[d]).add(call->block[d]);
    for (const ForeignCall::Argument& argument : call->arguments)
      digest.add(argument.tensor).add(argument.bits->digest);
    for (const ForeignCall::Operand& tensor : call->tensors)
      digest.add(tensor.written ? 1 : 0).add(to_string(to_shape(tensor.strides)));
  }
  if (node.primitive == Primitive::view) {
    for (const Expr& index : node.view.indices) digest.add(index->digest);
    digest.add(node.view.valid->digest).add(node.view.fill->digest);
  }
  return digest;
}

Digest digest_of(const Graph& graph) {
  Digest digest;
  std::unordered_map<const Node*, std::uint64_t> numbers;
  Values roots = graph.inputs;
  roots.insert(roots.end(), graph.outputs.begin(), graph.outputs.end());
  for (const Value& node : topological_order(roots)) {
    numbers.emplace(node.get(), numbers.size());
    digest.add(signature_of(*node));
    for (const Value& input : node->inputs) digest.add(numbers.at(input.get()));
    if (node->primitive == Primitive::constant)
      digest.add(frit::digest_of(node->data.data.get(), node->data.bytes()));
  }
  for (const Value& root : roots) digest.add(numbers.at(root.get()));
  return digest.add(graph.inputs.size());
}

}  // namespace frit::ir
