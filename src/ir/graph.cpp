// Walks over a whole Tensor-level graph.
#include <algorithm>
#include <unordered_set>

#include "ir/collective.hpp"
#include "ir/element.hpp"
#include "ir/node.hpp"
#include "ir/traverse.hpp"
#include "support/error.hpp"
#include "support/parallel.hpp"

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

void verify_control(const Node& node) {
  const Control& control = *node.control;
  const int bodies = node.primitive == Primitive::loop     ? 1
                     : node.primitive == Primitive::branch ? 2
                                                           : 0;
  FRIT_ASSERT(count(control.bodies) == bodies);
  for (const Expr& symbol : control.symbols) FRIT_ASSERT(symbol->op == Op::symbol);
  const auto is_scalar = [&](DType dtype) {
    return !node.inputs.empty() && node.inputs[0]->dtype == dtype && node.inputs[0]->rank() == 0;
  };
  if (node.primitive == Primitive::measure)
    FRIT_ASSERT(is_scalar(i64) && control.symbols.size() == 1);
  if (bodies == 2 || control.conditional) FRIT_ASSERT(is_scalar(boolean));
  for (const Graph& body : control.bodies) {
    ir::verify(body);
    FRIT_ASSERT(control.first.size() == control.symbols.size() &&
                control.second.size() == control.symbols.size());
    FRIT_ASSERT(count(body.inputs) + bodies - 1 == count(node.inputs));
    FRIT_ASSERT(body.outputs.size() == control.bodies[0].outputs.size());
    FRIT_ASSERT(control.carried >= (control.conditional ? 1 : 0) &&
                control.carried <= std::min(count(body.inputs), count(body.outputs)));
    for (int i = 0; i < count(body.inputs); ++i) {
      const Node &inner = *body.inputs[i], &outer = *node.inputs[i + bodies - 1];
      FRIT_ASSERT(inner.dtype == outer.dtype && inner.rank() == outer.rank());
      if (i < control.carried) FRIT_ASSERT(body.outputs[i]->dtype == inner.dtype);
    }
  }
}

void add_control(Digest& digest, const Control& control) {
  for (const Graph& body : control.bodies) digest.add(digest_of(body));
  digest.add(control.subject).add(control.carried).add(control.symbols.size());
  digest.add((control.reverse ? 1 : 0) + (control.conditional ? 2 : 0));
}

void verify_transform(const Node& node) {
  const Node &signal = *node.inputs.at(0), &roots = *node.inputs.at(1);
  FRIT_ASSERT(node.rank() >= 2 && signal.rank() == node.rank());
  FRIT_ASSERT(node.dtype == f64 && signal.dtype == f64 && roots.dtype == f64);
  const int axis = node.rank() - 2;
  const int64_t length = signal.shape[axis].known().value_or(0);
  const int64_t kept = node.shape[axis].known().value_or(0);
  FRIT_ASSERT(is_short_transform(length) && kept >= 2 && kept <= length);
  FRIT_ASSERT(signal.shape.back().known() == 1 || signal.shape.back().known() == 2);
  FRIT_ASSERT(roots.shape == to_shape({length, 2}) && node.shape.back().known() == 2);
  FRIT_ASSERT(std::equal(node.shape.begin(), node.shape.begin() + axis, signal.shape.begin()));
}

void verify(const Node& node) {
  if (node.control) return verify_control(node);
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
    case Primitive::result: {
      if (const Node& source = *node.inputs.at(0); is_collective(source)) {
        const Node& sent = *source.inputs.at(node.axes.at(0));
        return FRIT_ASSERT(node.dtype == sent.dtype &&
                           node.shape == Collective::of(source).result_shape(sent.shape));
      }
      const auto& control = node.inputs.at(0)->control;
      return FRIT_ASSERT(control &&
                         node.dtype == control->bodies.at(0).outputs.at(node.axes.at(0))->dtype);
    }
    case Primitive::sort: {
      const Node& keys = *node.inputs.at(0);
      FRIT_ASSERT(node.dtype == u32 && (keys.dtype == i32 || keys.dtype == i64) && node.rank() > 0);
      Shape shape = keys.shape;
      shape.at(node.rank() - 1) = node.shape.back();
      return FRIT_ASSERT(shape == node.shape && node.shape.back()->low <= keys.shape.back()->high);
    }
    case Primitive::fourier: return verify_transform(node);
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

Values roots_of(const Graph& graph) {
  Values roots = graph.inputs;
  roots.insert(roots.end(), graph.effects.begin(), graph.effects.end());
  roots.insert(roots.end(), graph.outputs.begin(), graph.outputs.end());
  return roots;
}

bool has_control(const Graph& graph) {
  return std::ranges::any_of(topological_order(roots_of(graph)), [](const Value& node) {
    return node->control && !is_collective(*node);
  });
}

void visit_nodes(const Graph& graph, const std::function<void(const Node&)>& visitor) {
  for (const Value& node : topological_order(roots_of(graph))) {
    for (int b = 0; node->control && b < count(node->control->bodies); ++b)
      visit_nodes(node->control->bodies[b], visitor);
    visitor(*node);
  }
}

Exprs expressions_of(const Node& node) {
  Exprs exprs = node.shape;
  const auto add = [&](const Exprs& more) { exprs.insert(exprs.end(), more.begin(), more.end()); };
  add(node.view.indices);
  exprs.push_back(node.formula ? node.formula : node.view.valid);
  if (node.view.fill) exprs.push_back(node.view.fill);
  for (int a = 0; node.foreign && a < count(node.foreign->arguments); ++a)
    exprs.push_back(node.foreign->arguments[a].bits);
  if (const auto& control = node.control) {
    for (const Exprs* list : {&control->symbols, &control->first, &control->second}) add(*list);
    add({control->test, control->trips, control->trip, control->trips_made});
  }
  return exprs;
}

Graph replaced(const Graph& graph, const std::function<Value(const Value&)>& replacement_or_null) {
  std::unordered_map<const Node*, Value> copies;
  const auto copies_of = [&](Values nodes) {
    for (Value& node : nodes) node = copies.at(node.get());
    return nodes;
  };
  for (const Value& node : topological_order(roots_of(graph))) {
    const Value replacement = replacement_or_null(node);
    copies[node.get()] = replacement ? replacement : with_inputs(node, copies_of(node->inputs));
  }
  return {copies_of(graph.inputs), copies_of(graph.outputs), copies_of(graph.effects)};
}

Graph rewritten(const Graph& graph, const std::function<Value(const Value&)>& rule) {
  std::unordered_map<const Node*, Value> copies;
  return replaced(graph, [&](const Value& original) {
    Values inputs;
    for (const Value& input : original->inputs) inputs.push_back(copies.at(input.get()));
    return copies[original.get()] = rule(with_inputs(original, inputs));
  });
}

Graph with_symbols(const Graph& graph, const Rule& rule, const std::map<Value, Value>& given) {
  SymbolChange change(rule);
  const auto change_all = [&](Exprs& exprs) {
    for (Expr& expr : exprs) expr = change(expr);
  };
  std::unordered_map<const Node*, Value> copies;
  return replaced(graph, [&](const Value& node) {
    if (given.contains(node)) return copies[node.get()] = given.at(node);
    const auto copy = std::make_shared<Node>(*node);
    copy->serial = Node::next_serial();
    for (Value& input : copy->inputs) input = copies.at(input.get());
    change_all(copy->shape);
    change_all(copy->view.indices);
    if (copy->view.inverse) change_all(*copy->view.inverse);
    for (Expr* expr : {&copy->view.valid, &copy->view.fill, &copy->formula}) *expr = change(*expr);
    if (node->check) {
      Check check = *node->check;
      check.size = copy->formula;
      copy->check = std::make_shared<const Check>(std::move(check));
    }
    if (node->control) {
      Control control = *node->control;
      for (Graph& body : control.bodies) body = with_symbols(body, rule);
      for (Exprs* list : {&control.symbols, &control.first, &control.second}) change_all(*list);
      for (Expr* expr : {&control.test, &control.trips, &control.trip, &control.trips_made})
        *expr = change(*expr);
      copy->control = std::make_shared<const Control>(std::move(control));
    }
    return copies[node.get()] = copy;
  });
}

Exprs symbols_of(const Graph& graph) {
  Exprs exprs;
  visit_nodes(graph, [&](const Node& node) {
    for (const Expr& expr : expressions_of(node)) exprs.push_back(expr);
  });
  return collect(exprs, Op::symbol);
}

std::vector<bool> late_outputs(const Graph& graph) {
  std::unordered_set<Expr, ExprHash> bound;
  for (const Value& effect : graph.effects) {
    bound.insert(effect->control->symbols.begin(), effect->control->symbols.end());
    bound.insert(effect->control->trips_made);
  }
  std::vector<bool> late;
  for (const Value& output : graph.outputs) {
    late.push_back(std::ranges::any_of(collect(output->shape, Op::symbol),
                                       [&](const Expr& symbol) { return bound.contains(symbol); }));
  }
  return late;
}

Value updated_input(Value output) {
  const Value first = output;
  while (output->primitive == Primitive::scatter ||
         output->primitive == Primitive::foreign_result) {
    output =
        Value(output->primitive == Primitive::scatter ? output->inputs[0]
                                                      : output->inputs[0]->inputs[output->axes[0]]);
  }
  return output == first ? nullptr : output;
}

void verify(const Graph& graph) {
  const std::unordered_set<Value> inputs(graph.inputs.begin(), graph.inputs.end());
  for (const Value& effect : graph.effects) FRIT_ASSERT(effect->control);
  for (const Value& node : topological_order(roots_of(graph))) {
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
  if (node.control) {
    add_control(digest, *node.control);
    for (const Expr& expr : expressions_of(node)) digest.add(expr->digest);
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
  const Values roots = roots_of(graph);
  const Values nodes = topological_order(roots);
  // The digests of a file's parts are kept, so all cores can compute them beforehand.
  Values in_files;
  std::ranges::copy_if(nodes, std::back_inserter(in_files),
                       [](const Value& node) { return node->data.file != nullptr; });
  parallel_for(count(in_files), [&](int i) { std::ignore = in_files[i]->data.digest(); });
  for (const Value& node : nodes) {
    numbers.emplace(node.get(), numbers.size());
    digest.add(signature_of(*node));
    for (const Value& input : node->inputs) digest.add(numbers.at(input.get()));
    if (node->primitive == Primitive::constant) digest.add(node->data.digest());
  }
  for (const Value& root : roots) digest.add(numbers.at(root.get()));
  return digest.add(graph.inputs.size());
}

}  // namespace frit::ir
