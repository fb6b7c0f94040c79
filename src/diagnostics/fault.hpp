#pragma once

#include <frit/model.hpp>

#include "runtime/routine.hpp"

namespace frit::diagnostics {

/// Runs a step again with every intermediate kept, and describes the first kernel whose result
/// overflows f16 or is further than `tolerance` from the reference's.
std::optional<std::string> find_fault(const Model& model, const runtime::RunRecord& step,
                                      const std::vector<ir::Array>& inputs, double tolerance);

}  // namespace frit::diagnostics
