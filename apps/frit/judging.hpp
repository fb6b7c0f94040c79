#pragma once

#include "arguments.hpp"
#include "diagnostics/diagnostics.hpp"

namespace frit::program {

/// That of --tolerance, or else what suits the narrowest of a model's types.
double tolerance_for(const Arguments& arguments, const std::vector<std::optional<DType>>& types);
/// Whether all are within the tolerance. Says so for each, unless the output is JSON.
bool judge(const Arguments& arguments, double tolerance,
           const std::vector<diagnostics::Difference>& differences);

}  // namespace frit::program
