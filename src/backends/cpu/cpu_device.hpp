#pragma once

#include "device/device.hpp"

namespace frit::device::cpu {

/// This machine's processor, with the widest vectors that it has.
Target host_target(int threads);
/// The same processor, with code from gallivm.
Target lvp_target(int threads);

/// A device on host memory: for this processor or an older kind that it can run, or `reference`.
std::shared_ptr<Device> open_host(Target target);

}  // namespace frit::device::cpu
