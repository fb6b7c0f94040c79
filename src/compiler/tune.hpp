#pragma once

#include "compiler/compile.hpp"

namespace frit {

/// Makes a plan ready to run on the device that is being tuned for.
using PlanLoader = std::function<std::shared_ptr<plan::Executable>(const plan::Plan&)>;

/// The distinct choices that tuning times for each kernel that has more than one, by its tuning
/// key. Each list starts with the default, and goes on to those that the cost formulas rank lower.
std::map<Digest, std::vector<schedule::Choice>> tuning_candidates(const ir::Graph& graph,
                                                                  const Target& target,
                                                                  CompileRequest request);

/// Returns the request with, for every kernel, the candidate that ran fastest among those with
/// right results. Each round compiles the graph with the next candidate of every kernel that has
/// one left, and runs it on inputs of its own. The answer is cached.
CompileRequest tuned(const ir::Graph& graph, const std::shared_ptr<device::Device>& device,
                     CompileRequest request, const PlanLoader& load);

}  // namespace frit
