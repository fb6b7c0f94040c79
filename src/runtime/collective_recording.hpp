#pragma once

#include "plan/plan.hpp"

namespace frit::runtime {

/// Device::record for launches that may include collectives. The kernels between two of those are a
/// recording of the device's own.
std::unique_ptr<device::Recording> record_launches(
    device::Device& device, const std::vector<std::shared_ptr<device::Module>>& modules,
    const std::vector<device::Launch>& launches);

/// A plan that one rank can run by itself, to time its kernels. Its results mean nothing.
plan::Plan without_collectives(plan::Plan plan);

}  // namespace frit::runtime
