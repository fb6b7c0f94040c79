#pragma once

#include "device/device.hpp"

/// Any GPU that ROCm supports, through the HIP runtime.
namespace frit::device::hip {

/// Lists what the kernel offers. Starting HIP would take the GPUs from the device `amd`.
std::vector<std::string> list_gpus();
std::shared_ptr<Device> open_gpu(int index);

}  // namespace frit::device::hip
