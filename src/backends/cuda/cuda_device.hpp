#pragma once

#include "device/device.hpp"

namespace frit::device::cuda {

/// The name of each NVIDIA GPU. Refuses, with the reason, if there is none.
std::vector<std::string> list_gpus();

std::shared_ptr<Device> open_gpu(int index);
/// The device `nak` on the queue of one from open_gpu.
std::shared_ptr<Device> with_nak(const Device& gpu);

}  // namespace frit::device::cuda
