#include "judging.hpp"

#include <algorithm>

#include "text.hpp"

namespace frit::program {

double tolerance_for(const Arguments& arguments, const std::vector<std::optional<DType>>& types) {
  if (arguments.tolerance) return *arguments.tolerance;
  if (std::ranges::count(types, bf16) != 0) return 1e-1;
  return std::ranges::count(types, f16) != 0 ? 2e-2 : 5e-4;
}

bool judge(const Arguments& arguments, double tolerance,
           const std::vector<diagnostics::Difference>& differences) {
  bool passed = true;
  for (const diagnostics::Difference& difference : differences) {
    const bool close = difference.mismatch.empty() && difference.relative_l2 <= tolerance;
    passed = passed && close;
    if (arguments.json) continue;
    fmt::print("{} {} {}\n", close ? "ok    " : "FAILED", printable(difference.name),
               !difference.mismatch.empty()
                   ? difference.mismatch
                   : fmt::format("has a relative L2 error of {:.2e} (tolerance {:g})",
                                 difference.relative_l2, tolerance));
  }
  return passed;
}

}  // namespace frit::program
