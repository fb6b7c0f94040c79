#include "ir/collective.hpp"

#include <algorithm>

#include "support/error.hpp"

namespace frit::ir {

Collective Collective::of(const Node& node) {
  const std::vector<int>& numbers = node.axes;
  FRIT_ASSERT(!node.inputs.empty() && numbers.size() == node.inputs.size() + 2 && numbers[0] >= 0 &&
              numbers[0] < static_cast<int>(ranks::Kind::barrier));
  Collective collective{
      static_cast<ranks::Kind>(numbers[0]), numbers[1], {numbers.begin() + 2, numbers.end()}};
  for (const int peer : collective.peers) FRIT_ASSERT(peer >= 0 && peer < collective.ranks);
  return collective;
}

Value Collective::node(Values tensors) const {
  const auto made =
      std::make_shared<Node>(*control_node(Primitive::collective, {}, std::move(tensors)));
  made->axes = {static_cast<int>(kind), ranks};
  made->axes.insert(made->axes.end(), peers.begin(), peers.end());
  return made;
}

Shape Collective::result_shape(Shape source) const {
  if (kind == ranks::Kind::all_gather) source.insert(source.begin(), ranks);
  if (kind == ranks::Kind::reduce_scatter) {
    FRIT_ASSERT(!source.empty() && source[0].known() == ranks);
    source.erase(source.begin());
  }
  return source;
}

bool communicates(const Node& node) {
  return is_collective(node) ||
         (node.control && std::ranges::any_of(node.control->bodies, [](const Graph& body) {
            return communicates(body);
          }));
}

bool communicates(const Graph& graph) {
  return std::ranges::any_of(graph.effects,
                             [](const Value& effect) { return communicates(*effect); });
}

}  // namespace frit::ir
