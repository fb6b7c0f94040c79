#pragma once

#include "compile.hpp"

namespace frit {

/// Compiles the graph once per variant, runs each on inputs of its own, and returns for every
/// kernel the variant that was fastest among those with right results. The answer is cached.
Variants tune(const ir::Graph& graph, const std::shared_ptr<device::Device>& device,
              const CompileOptions& options);

}  // namespace frit
