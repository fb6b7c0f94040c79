#pragma once

#include "device/device.hpp"

namespace frit::device::vulkan {

class Context;
class Heap;

/// Describes each device, GPUs first. Refuses, with the reason, if there is none.
std::vector<std::string> list_devices();
/// Whether the first is a GPU. It does not refuse.
bool has_gpu();
std::shared_ptr<Device> open_device(int index);

/// Each refuses a device of another kind.
Context& context_of(Device& device);
Heap& heap_of(Device& device);

}  // namespace frit::device::vulkan
