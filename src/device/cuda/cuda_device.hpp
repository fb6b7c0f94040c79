#pragma once

#include "device/device.hpp"

namespace frit::device::cuda {

/// The name of each NVIDIA GPU. Refuses, with the reason, if there is none.
std::vector<std::string> list_gpus();

std::shared_ptr<Device> open_gpu(int index);

}  // namespace frit::device::cuda
