#pragma once

#include "compiler/compile.hpp"

namespace frit {

/// The second half of `compile`: lowers each kernel of a scheduled program and makes its machine
/// code. Adds the sources, binaries, arena and launches to `plan`.
void generate(plan::Plan& plan, const ir::Program& program, const plan::Weights& weights,
              const CompileRequest& request);

}  // namespace frit
