#pragma once

#include "device/device.hpp"

/// The Adreno 630, through Qualcomm's kernel driver alone.
namespace frit::device::adreno {

/// Describes each GPU. Refuses, with the reason, if there is none.
std::vector<std::string> list_gpus();
std::shared_ptr<Device> open_gpu(int index);

}  // namespace frit::device::adreno
