#pragma once

#include "ir/node.hpp"
#include "ir/traverse.hpp"

namespace frit::interpret {

/// The oracle: computes a graph on the host, one node at a time, accumulating in f64. It rounds to
/// a 16-bit float only in casts and outputs, as a fused kernel does. A check that fails throws.
std::vector<ir::Array> evaluate(const ir::Graph& graph, const std::vector<ir::Array>& inputs,
                                const ir::SymbolValues& symbols = {});

/// The elements of a value that depends on no input or symbol.
ir::Array evaluate(const ir::Value& value);
/// As `evaluate`, and adds the symbols that the graph binds to `symbols`.
std::vector<ir::Array> evaluate_and_bind(const ir::Graph& graph,
                                         const std::vector<ir::Array>& inputs,
                                         ir::SymbolValues& symbols);

}  // namespace frit::interpret
