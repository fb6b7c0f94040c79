#pragma once

#include <vector>

#include "target/target.hpp"

namespace frit::device::cuda {

/// An NVIDIA GPU, with the name and the features of its compute capability.
Target cuda_target(int capability, int cores, std::int64_t shared_bytes, std::int64_t cache_bytes);
/// A typical GPU of each compute capability.
std::vector<Target> cuda_targets();
/// Whether the target named `compiled` is an earlier GPU of the processor's own generation.
bool is_earlier_in_generation(const Target& processor, std::string_view compiled);
/// Whether the processor also runs that GPU's code. A Tegra shares code with no other GPU.
bool runs_earlier_code(const Target& processor, std::string_view compiled);

}  // namespace frit::device::cuda
