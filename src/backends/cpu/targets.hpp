#pragma once

#include <vector>

#include "target/target.hpp"

namespace frit::device::cpu {

/// A typical processor for each kind of code that the back end writes.
std::vector<Target> cpu_targets();
/// This machine's processor, with the widest vectors that it has.
Target host_target(int threads);
/// Whether a processor has all that the code for the target named `compiled` may use.
bool has_all_of(const Target& processor, std::string_view compiled);
/// The same processor, but for its dot products and matrix instructions.
Target without_dots(Target processor);

}  // namespace frit::device::cpu
