#pragma once

#include "ir/kernel.hpp"
#include "ir/layout.hpp"

namespace frit::passes {

/// Makes a foreign call of each collective, and appends these to the outputs, which keeps them
/// through the passes on the graph. Fusion gives them no buffer. Returns how many there are.
int lower_collectives(ir::Graph& graph);

/// Gives each collective a second launch, which awaits it, and moves the kernels that it does not
/// concern between the two.
void overlap_collectives(ir::Program& program, const ir::Layouts& layouts);

}  // namespace frit::passes
