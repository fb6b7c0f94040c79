#pragma once

#include <vector>

#include "target/target.hpp"

namespace frit::device::cpu {

/// A typical processor for each kind of code that the back end writes.
std::vector<Target> cpu_targets();
/// This machine's processor, with the widest vectors that it has.
Target host_target(int threads);

}  // namespace frit::device::cpu
