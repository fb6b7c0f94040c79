#pragma once

#include "onnx/model.hpp"

namespace frit::onnx {

/// The names that a node reads, with those that its subgraphs take from outside.
Names uses_of(const Node& node);

/// Moves each node after those whose outputs it reads, since tools that edit a model often just
/// append theirs. A graph that is in order stays as it is, and a cycle goes to the end.
void sort_nodes(Graph& graph);

}  // namespace frit::onnx
