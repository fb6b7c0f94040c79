#pragma once

#include <functional>

#include "graph.hpp"

namespace frit::plugin {

/// Divides the claimed ones of a graph's nodes, which are in order, into few groups. No path leaves
/// a group and comes back to it, so each can be one node.
std::vector<Nodes> group_nodes(const Nodes& nodes,
                               const std::function<bool(const OrtNode*)>& is_claimed);

}  // namespace frit::plugin
