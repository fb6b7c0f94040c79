#pragma once

#include "plan/staging.hpp"
#include "target/target.hpp"

/// On a GPU the best tiles depend much on the sizes, so a part whose products have open sizes is
/// compiled for a few typical ones. A CPU's skeletons adapt within one kernel.
namespace frit {

bool has_size_classes(const ir::Graph& graph, const Target& target);
/// Turns the run of each such part into a branch on the sizes alone.
void add_size_classes(plan::Staged& staged);

}  // namespace frit
