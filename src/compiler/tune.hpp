#pragma once

#include "compiler/compile.hpp"

namespace frit {

/// Makes a plan ready to run on the device that is being tuned for.
using PlanLoader = std::function<std::shared_ptr<plan::Executable>(const plan::Plan&)>;

/// Compiles the graph once per variant, runs each on inputs of its own, and returns the request
/// with, for every kernel, the variant that was fastest among those with right results. The answer
/// is cached.
CompileRequest tuned(const ir::Graph& graph, const std::shared_ptr<device::Device>& device,
                     CompileRequest request, const PlanLoader& load);

}  // namespace frit
