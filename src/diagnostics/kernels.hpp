#pragma once

#include "diagnostics/diagnostics.hpp"
#include "plan/plan.hpp"

namespace frit::diagnostics {

/// Appends the launches of one segment to those of the earlier ones.
inline void append_kernels(std::vector<Kernel>& kernels,
                           const std::vector<plan::KernelInfo>& more) {
  const int first = count(kernels);
  for (const plan::KernelInfo& info : more) {
    kernels.push_back({info.name, info.origins, info.flops, info.bytes, info.producers});
    for (int& producer : kernels.back().producers) producer += first;
  }
}

}  // namespace frit::diagnostics
