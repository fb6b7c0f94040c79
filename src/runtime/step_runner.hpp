#pragma once

#include "plan/plan.hpp"

namespace frit::runtime {

/// Runs a plan that is a tree of steps, given its loaded parts. The host takes each decision, and
/// waits for the device wherever one depends on data.
std::shared_ptr<plan::Executable> make_step_runner(
    const plan::Plan& plan, std::vector<std::shared_ptr<plan::Executable>> parts,
    std::shared_ptr<device::Device> device);

}  // namespace frit::runtime
