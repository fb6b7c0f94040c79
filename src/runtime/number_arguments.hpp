#pragma once

#include "ir/node.hpp"
#include "ir/traverse.hpp"
#include "target/target.hpp"

namespace frit::runtime {

/// The graph with symbols in the place of the user's numbers (see ops/numbers.hpp), so that other
/// values need no other code. Their values go to `symbols`. A number stays a literal where the
/// compiler makes much better code from that. The choice depends on the graph and the target alone.
ir::Graph with_number_arguments(const ir::Graph& graph, const Target& target,
                                ir::SymbolValues& symbols);

}  // namespace frit::runtime
