#include "backends/vulkan/driver.hpp"

#include "support/error.hpp"

namespace frit::device::vulkan {

Driver::Driver()
    : library({"libvulkan.so.1", "libvulkan.so"},
              "the Vulkan loader; install it (libvulkan1) and the GPU's driver") {
  library.bind(find, "vkGetInstanceProcAddr");
  const VkApplicationInfo application{.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                      .pEngineName = "frit",
                                      .apiVersion = VK_API_VERSION_1_3};
  const VkInstanceCreateInfo info{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                  .pApplicationInfo = &application};
  const auto create = reinterpret_cast<PFN_vkCreateInstance>(find(nullptr, "vkCreateInstance"));
  if (const VkResult result = create(&info, nullptr, &instance); result != VK_SUCCESS) {
    refuse(
        "no Vulkan driver starts (error {}); install the GPU's, or lavapipe (mesa-vulkan-drivers)",
        static_cast<int>(result));
  }
#define FRIT_BIND(name) name = reinterpret_cast<PFN_vk##name>(find(instance, "vk" #name));
  FRIT_VULKAN_INSTANCE_FUNCTIONS(FRIT_BIND)
#undef FRIT_BIND
}

DeviceFunctions::DeviceFunctions(VkDevice device) {
#define FRIT_BIND(name) \
  name = reinterpret_cast<PFN_vk##name>(driver().GetDeviceProcAddr(device, "vk" #name));
  FRIT_VULKAN_DEVICE_FUNCTIONS(FRIT_BIND)
#undef FRIT_BIND
}

const Driver& driver() {
  // Never unloaded: tensors in static storage release their memory at any point of the exit.
  static const Driver* const instance = new Driver;
  return *instance;
}

void check(VkResult result, std::string_view action) {
  if (result == VK_SUCCESS) return;
  if (result == VK_ERROR_OUT_OF_DEVICE_MEMORY || result == VK_ERROR_OUT_OF_HOST_MEMORY)
    throw OutOfMemory(fmt::format("Vulkan could not {}: it is out of memory", action));
  if (result == VK_ERROR_INVALID_EXTERNAL_HANDLE)
    refuse("Vulkan could not {}: the driver does not take that memory", action);
  fail("Vulkan could not {}: {}error {}", action,
       result == VK_ERROR_DEVICE_LOST ? "the device was lost, " : "", static_cast<int>(result));
}

}  // namespace frit::device::vulkan
