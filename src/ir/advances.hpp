#pragma once

#include "ir/node.hpp"

namespace frit::ir {

/// By output: the large inputs of its type and shape that it may overwrite as it goes, as an
/// optimiser's new moments may the old. Only pointwise work follows from such an input, and a part
/// of that work is the output.
std::vector<std::vector<int>> advanced_inputs(const Graph& graph);

}  // namespace frit::ir
