#pragma once

#include "ir/node.hpp"

namespace frit::interpret {

/// Carries out a loop, branch, measure or require node, and returns its outputs.
std::vector<ir::Array> run_control(const ir::Node& node, std::vector<ir::Array> inputs,
                                   ir::SymbolValues& symbols);

}  // namespace frit::interpret
