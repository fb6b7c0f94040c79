#include "ir/advances.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

namespace frit::ir {

std::vector<std::vector<int>> advanced_inputs(const Graph& graph) {
  constexpr int64_t fewest_elements = 1 << 14;
  const Values order = topological_order(roots_of(graph));
  std::unordered_set<const Node*> spread;  // those that lead to anything but pointwise work
  for (auto node = order.rbegin(); node != order.rend(); ++node) {
    if ((*node)->primitive == Primitive::pointwise && !spread.contains(node->get())) continue;
    for (const Value& input : (*node)->inputs) spread.insert(input.get());
  }
  std::unordered_map<const Node*, std::vector<int>> sources;
  for (int i = 0; i < count(graph.inputs); ++i) {
    const Node* input = graph.inputs[i].get();
    if (!spread.contains(input) && product(input->shape)->typical >= fewest_elements)
      sources[input] = {i};
  }
  for (const Value& node : order) {
    if (node->primitive != Primitive::pointwise) continue;
    std::vector<int>& own = sources[node.get()];
    for (const Value& input : node->inputs) {
      const std::vector<int>& theirs = sources[input.get()];
      own.insert(own.end(), theirs.begin(), theirs.end());
    }
    std::ranges::sort(own);
    own.erase(std::unique(own.begin(), own.end()), own.end());
  }
  std::vector<std::vector<int>> advanced;
  for (const Value& output : graph.outputs) {
    std::erase_if(advanced.emplace_back(sources[output.get()]), [&](int i) {
      return graph.inputs[i] == output || graph.inputs[i]->dtype != output->dtype;
    });
  }
  return advanced;
}

}  // namespace frit::ir
