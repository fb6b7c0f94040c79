#pragma once

#include "backends/vulkan/heap.hpp"

namespace frit::device::vulkan {

/// Command buffers that are recorded once. Kernels read their arguments from a table, and indirect
/// dispatches their grids, so a submission only writes the words that have changed.
std::unique_ptr<Recording> make_recording(Context& context, Heap& heap,
                                          std::vector<std::shared_ptr<Module>> modules,
                                          const std::vector<Launch>& launches);

}  // namespace frit::device::vulkan
