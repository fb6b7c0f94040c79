#pragma once

#include "device/device.hpp"

namespace frit::device::vulkan {

class Context;
class Heap;

/// Describes each device, GPUs first. Refuses, with the reason, if there is none.
std::vector<std::string> list_devices();
/// Whether there is such a device, and it is a GPU with every type of integer.
bool is_sound_gpu(int index);
/// Refuses a listed device that frit cannot use.
void require_no_defect(int index);
std::shared_ptr<Device> open_device(int index);

/// The context and the heap of a Vulkan device. Each refuses a device of another kind.
Context& context_of(Device& device);
Heap& heap_of(Device& device);

}  // namespace frit::device::vulkan
