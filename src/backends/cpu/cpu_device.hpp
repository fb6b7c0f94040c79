#pragma once

#include "device/device.hpp"

namespace frit::device::cpu {

/// A device on host memory. The target is this processor's, that of an older kind whose code it can
/// run, or one that interprets.
std::shared_ptr<Device> open_host(Target target);

}  // namespace frit::device::cpu
