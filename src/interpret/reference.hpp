#pragma once

#include "ir/node.hpp"
#include "ir/traverse.hpp"

namespace frit::interpret {

/// Remarks on a run that is still well defined, such as an index out of range.
using Warnings = std::vector<std::string>;

/// The oracle: computes a graph on the host, one node at a time, accumulating in f64.
std::vector<ir::Array> evaluate(const ir::Graph& graph, const std::vector<ir::Array>& inputs,
                                const ir::SymbolValues& symbols = {}, Warnings* warnings = nullptr);

/// The elements of a value that depends on no input or symbol.
ir::Array evaluate(const ir::Value& value);

}  // namespace frit::interpret
