#pragma once

#include "device/device.hpp"

namespace frit::device::opencl {

class Context;

/// Describes each device, GPUs first. Refuses, with the reason, if there is none.
std::vector<std::string> list_devices();
/// Whether there is such a device, and it is a GPU that frit can use.
bool is_sound_gpu(int index);
/// Refuses a listed device that frit cannot use.
void require_no_defect(int index);
std::shared_ptr<Device> open_device(int index);
/// A device on the caller's cl_command_queue, and in its context. It retains both.
std::shared_ptr<Device> adopt(void* queue);

/// The context of an OpenCL device. Refuses a device of another kind.
Context& context_of(Device& device);

}  // namespace frit::device::opencl
