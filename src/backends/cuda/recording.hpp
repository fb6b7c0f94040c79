#pragma once

#include "backends/cuda/bound_launch.hpp"
#include "backends/cuda/context.hpp"

namespace frit::device::cuda {

/// Replays `launches` as one CUDA graph. `modules` hold their functions.
std::unique_ptr<Recording> make_recording(std::shared_ptr<const Context> context,
                                          std::vector<std::shared_ptr<Module>> modules,
                                          std::vector<BoundLaunch> launches);

}  // namespace frit::device::cuda
