#pragma once

#include "backends/amd/command_list.hpp"
#include "backends/amd/queue.hpp"

namespace frit::device::amd {

/// The dispatches as one submission to replay. `kept` are the modules and the scratch memory that
/// the launches use.
std::unique_ptr<Recording> make_recording(std::shared_ptr<Queue> queue,
                                          std::vector<Dispatch> dispatches, const Scratch& scratch,
                                          std::size_t slots,
                                          std::vector<std::shared_ptr<const void>> kept);

}  // namespace frit::device::amd
