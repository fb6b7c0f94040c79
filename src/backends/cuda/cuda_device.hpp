#pragma once

#include "device/device.hpp"

namespace frit::device::cuda {

/// The name of each NVIDIA GPU. Refuses, with the reason, if there is none.
std::vector<std::string> list_gpus();

/// What a listed GPU is, without opening it. Refuses one that is too old.
Target target_of_gpu(int index);

/// The GPU with this index. Every call gives the same device for it.
std::shared_ptr<Device> open_gpu(int index);
/// A device with the queue and the memory of one from open_gpu, for the code of another back end.
std::shared_ptr<Device> with_target(const Device& gpu, Target target);

}  // namespace frit::device::cuda
