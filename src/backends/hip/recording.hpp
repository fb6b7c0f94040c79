#pragma once

#include "backends/amd/bound_launch.hpp"
#include "backends/hip/stream.hpp"

namespace frit::device::hip {

struct KernelCall {
  amd::BoundLaunch bound;
  FunctionHandle function;
  std::shared_ptr<Module> module;
};

std::unique_ptr<Recording> make_recording(std::shared_ptr<const Stream> stream,
                                          std::vector<KernelCall> calls, std::size_t slots);

}  // namespace frit::device::hip
