#pragma once

#include "device/device.hpp"

/// RDNA3 GPUs through the kernel's KFD interface, with no library from AMD.
namespace frit::device::amd {

std::vector<std::string> list_gpus();
/// Refuses a listed GPU that would not open.
void require_usable_gpu(int index);
std::shared_ptr<Device> open_gpu(int index);

/// Whether frit knows the packets and registers of a target.
bool has_packets(const Target& target);

}  // namespace frit::device::amd
