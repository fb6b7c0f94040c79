#include "runtime/cutter.hpp"

#include <unordered_set>

namespace frit::runtime {

using ir::Value;
using ir::Values;

Cutter::Cutter(const Values& inputs) {
  for (const Value& input : inputs) registers_.emplace(input, count(registers_));
}

int Cutter::register_of(const Value& value) const {
  const auto found = registers_.find(value);
  return found == registers_.end() ? -1 : found->second;
}

std::vector<const Value*> Cutter::between(const Values& roots) const {
  std::vector<const Value*> order;
  std::unordered_set<const ir::Node*> seen;
  std::vector<std::pair<const Value*, std::size_t>> path;
  const auto enter = [&](const Value& value) {
    if (register_of(value) < 0 && seen.insert(value.get()).second) path.emplace_back(&value, 0);
  };
  for (const Value& root : roots) {
    enter(root);
    while (!path.empty()) {
      const Value& node = *path.back().first;
      if (path.back().second < node->inputs.size()) {
        enter(node->inputs[path.back().second++]);
      } else {
        order.push_back(&node);
        path.pop_back();
      }
    }
  }
  return order;
}

Piece Cutter::cut(const Value& wanted, const Values& effects) {
  Values outputs{wanted};
  const Values roots = ir::roots_of({{}, outputs, effects});
  const std::vector<const Value*> order = between(roots);
  // What depends on no register is left for constant folding.
  std::unordered_set<const ir::Node*> variable, needed;
  std::unordered_map<const ir::Node*, long> inner_uses;
  for (const Value* node : order) {
    if ((*node)->control) variable.insert(node->get());
    for (const Value& input : (*node)->inputs) {
      ++inner_uses[input.get()];
      if (register_of(input) >= 0 || variable.contains(input.get())) variable.insert(node->get());
    }
  }
  Values kept;
  for (int position = count(order) - 1; position >= 0; --position) {
    const Value& node = *order[position];
    const bool shared = needed.contains(node.get()) || node.use_count() > inner_uses[node.get()];
    if (!shared || !variable.contains(node.get()) || node->control || node == wanted) continue;
    // A view may be far larger than its source, and is free to make again.
    if (node->primitive == ir::Primitive::view) {
      needed.insert(node->inputs[0].get());
    } else {
      kept.push_back(node);
    }
  }
  outputs.insert(outputs.end(), kept.begin(), kept.end());
  Piece piece = finish(outputs, effects);
  for (const Value& output : outputs) registers_.emplace(output, count(registers_));
  return piece;
}

Piece Cutter::finish(const Values& outputs, const Values& effects) const {
  Piece piece;
  std::unordered_map<const ir::Node*, Value> copies;
  const auto copy_of = [&](const Value& value) {
    Value& copy = copies[value.get()];
    if (!copy) {
      copy = ir::input(value->dtype, value->shape);
      piece.graph.inputs.push_back(copy);
      piece.reads.push_back(register_of(value));
    }
    return copy;
  };
  const Values roots = ir::roots_of({{}, outputs, effects});
  for (const Value* node : between(roots)) {
    Values inputs;
    for (const Value& input : (*node)->inputs) inputs.push_back(copy_of(input));
    Value& copy = copies[node->get()];
    copy = inputs == (*node)->inputs ? *node : ir::with_inputs(*node, inputs);
    // The trace may yet label the original, while another thread compiles the piece.
    if (!copy->origin && copy->primitive > ir::Primitive::constant)
      copy = std::make_shared<const ir::Node>(*copy);
  }
  for (const Value& output : outputs) piece.graph.outputs.push_back(copy_of(output));
  for (const Value& effect : effects) piece.graph.effects.push_back(copy_of(effect));
  return piece;
}

}  // namespace frit::runtime
