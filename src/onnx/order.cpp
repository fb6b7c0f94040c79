#include "onnx/order.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

namespace frit::onnx {
namespace {

void add_outer_uses(const Graph& graph, Names& uses) {
  std::unordered_set<Name> own;
  const auto use = [&](Name name) {
    if (!own.contains(name) && !graph.initializers.contains(name)) uses.push_back(name);
  };
  for (const Port& port : graph.inputs) own.insert(port.name);
  for (const Node& node : graph.nodes) {
    std::ranges::for_each(uses_of(node), use);
    own.insert(node.outputs.begin(), node.outputs.end());
  }
  for (const Port& port : graph.outputs) use(port.name);
}

}  // namespace

Names uses_of(const Node& node) {
  Names uses = node.inputs;
  for (const Attribute& attribute : node.attributes) {
    if (attribute.graph) add_outer_uses(*attribute.graph, uses);
  }
  return uses;
}

void sort_nodes(Graph& graph) {
  // The names that a node has yet to define, and the nodes that wait for each.
  std::unordered_map<Name, std::vector<int>> awaited;
  for (const Node& node : graph.nodes) {
    for (const Name name : node.outputs) awaited.try_emplace(name);
  }
  awaited.erase(Name());
  for (const Port& port : graph.inputs) awaited.erase(port.name);
  for (const auto& [name, item] : graph.initializers) awaited.erase(name);

  std::vector<int> missing(graph.nodes.size());
  std::vector<Node> sorted;
  sorted.reserve(graph.nodes.size());
  for (int position = 0; position < count(graph.nodes); ++position) {
    for (const Name name : uses_of(graph.nodes[position])) {
      if (const auto found = awaited.find(name); found != awaited.end()) {
        found->second.push_back(position);
        ++missing[position];
      }
    }
    if (missing[position] > 0) continue;
    for (std::vector ready{position}; !ready.empty();) {
      const Node& node = sorted.emplace_back(std::move(graph.nodes[ready.back()]));
      ready.pop_back();
      for (const Name name : node.outputs) {
        const auto entry = awaited.extract(name);
        if (!entry) continue;
        for (const int waiter : entry.mapped()) {
          if (--missing[waiter] == 0) ready.push_back(waiter);
        }
      }
    }
  }
  for (int position = 0; position < count(graph.nodes); ++position) {
    if (missing[position] > 0) sorted.push_back(std::move(graph.nodes[position]));
  }
  graph.nodes = std::move(sorted);
}

}  // namespace frit::onnx
