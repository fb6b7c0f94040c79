#pragma once

#include "onnx/model.hpp"

namespace frit::onnx {

/// Imports each node of a leniently parsed model's graph, and returns the refusals by
/// Node::position. The results of a refused node are taken to be of their declared types.
std::map<int, std::string> unsupported_nodes(const Model& model);

}  // namespace frit::onnx
