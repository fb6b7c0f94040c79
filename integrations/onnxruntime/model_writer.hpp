#pragma once

#include <frit/model.hpp>

#include "graph.hpp"

namespace frit::plugin {

/// An ONNX model whose large weights still lie in ONNX Runtime's memory.
struct WrittenModel {
  std::string bytes;
  DataFiles files;
};

enum class Shapes : std::uint8_t { declared, open };

/// Some nodes of a graph as a model, in the order given. Its inputs are the values that they read
/// and do not make, but for the constants. The nodes must have tensors of frit's types alone, and
/// no subgraphs.
WrittenModel write_model(const OrtGraph* graph, const Nodes& nodes, const Values& outputs,
                         Shapes shapes);

}  // namespace frit::plugin
