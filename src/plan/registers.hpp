#pragma once

#include "plan/steps.hpp"

namespace frit::plan {

/// Renumbers the registers, which are the places from `first` on, so that values of like size whose
/// lifetimes do not meet have the same one. Returns how many are left.
int share_registers(Steps& steps, int first);

}  // namespace frit::plan
