#pragma once

#include "backends/adreno/dispatch.hpp"
#include "backends/adreno/queue.hpp"

namespace frit::device::adreno {

/// All the dispatches as one submission. It keeps `modules`, which hold their kernels, and
/// `private_memory`, which is as large as any of them needs.
std::unique_ptr<Recording> make_recording(std::shared_ptr<Queue> queue,
                                          std::vector<Dispatch> dispatches,
                                          std::vector<std::shared_ptr<Module>> modules,
                                          Memory private_memory);

}  // namespace frit::device::adreno
