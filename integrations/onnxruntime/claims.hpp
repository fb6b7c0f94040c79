#pragma once

#include <map>

#include "graph.hpp"

namespace frit::plugin {

/// The nodes of a graph that stay with ONNX Runtime's other providers, and why.
std::map<const OrtNode*, std::string> nodes_to_leave(const OrtGraph* graph);

}  // namespace frit::plugin
