#pragma once

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#include <memory>
#include <string_view>
#include <vector>

#include "support/library.hpp"

/// The Vulkan loader, found at run time.
namespace frit::device::vulkan {

// clang-format off
#define FRIT_VULKAN_INSTANCE_FUNCTIONS(X) \
  X(EnumeratePhysicalDevices) X(EnumerateDeviceExtensionProperties) X(GetPhysicalDeviceProperties) \
  X(GetPhysicalDeviceProperties2) X(GetPhysicalDeviceFeatures2) X(GetPhysicalDeviceMemoryProperties) \
  X(GetPhysicalDeviceQueueFamilyProperties) X(CreateDevice) X(GetDeviceProcAddr)

#define FRIT_VULKAN_DEVICE_FUNCTIONS(X) \
  X(DestroyDevice) X(GetDeviceQueue) X(QueueSubmit) \
  X(CreateSemaphore) X(DestroySemaphore) X(WaitSemaphores) X(GetSemaphoreCounterValue) \
  X(CreateBuffer) X(DestroyBuffer) X(GetBufferMemoryRequirements) X(BindBufferMemory) \
  X(GetBufferDeviceAddress) X(AllocateMemory) X(FreeMemory) X(MapMemory) \
  X(GetMemoryHostPointerPropertiesEXT) X(GetMemoryFdPropertiesKHR) X(GetMemoryFdKHR) \
  X(CreateShaderModule) X(DestroyShaderModule) X(CreatePipelineLayout) X(DestroyPipelineLayout) \
  X(CreatePipelineCache) X(DestroyPipelineCache) X(GetPipelineCacheData) \
  X(CreateComputePipelines) X(DestroyPipeline) \
  X(CreateQueryPool) X(DestroyQueryPool) X(GetQueryPoolResults) \
  X(CreateCommandPool) X(DestroyCommandPool) X(AllocateCommandBuffers) \
  X(BeginCommandBuffer) X(EndCommandBuffer) X(CmdPipelineBarrier) X(CmdCopyBuffer) \
  X(CmdBindPipeline) X(CmdPushConstants) X(CmdDispatch) X(CmdDispatchIndirect) \
  X(CmdResetQueryPool) X(CmdWriteTimestamp)
// clang-format on

#define FRIT_VULKAN_DECLARE(name) PFN_vk##name name = nullptr;

/// The loader and frit's instance.
struct Driver {
  Driver();

  Library library;
  VkInstance instance = nullptr;
  PFN_vkGetInstanceProcAddr find = nullptr;
  FRIT_VULKAN_INSTANCE_FUNCTIONS(FRIT_VULKAN_DECLARE)
};

/// The functions of one device. Those of extensions that it lacks are null.
struct DeviceFunctions {
  explicit DeviceFunctions(VkDevice device);

  FRIT_VULKAN_DEVICE_FUNCTIONS(FRIT_VULKAN_DECLARE)
};

/// The one Vulkan loader of the process. Refuses if there is no loader or no driver.
const Driver& driver();

/// Throws unless `result` is success. `action` completes "Vulkan could not".
void check(VkResult result, std::string_view action);

/// Calls a function that first counts its results and then fills them in.
template <class Item, class Function, class... Arguments>
std::vector<Item> enumerate(Item blank, Function function, Arguments... arguments) {
  std::uint32_t size = 0;
  function(arguments..., &size, nullptr);
  std::vector<Item> items(size, blank);
  function(arguments..., &size, items.data());
  items.resize(size);
  return items;
}

/// Puts a structure at the start of the chain that hangs from another.
template <class Head, class Structure>
void chain(Head& head, Structure& structure) {
  structure.pNext = const_cast<void*>(head.pNext);
  head.pNext = &structure;
}

// VK_KHR_cooperative_matrix is newer than the headers of Debian 12.
constexpr const char* matrix_extension = "VK_KHR_cooperative_matrix";

struct MatrixFeatures {
  std::uint32_t sType = 1000506000;
  void* pNext = nullptr;
  VkBool32 matrices = VK_FALSE;
  VkBool32 robust_access = VK_FALSE;
};

struct MatrixProperties {
  static constexpr std::uint32_t float16 = 0, float32 = 1, subgroup = 3;

  std::uint32_t sType = 1000506001;
  void* pNext = nullptr;
  std::uint32_t rows = 0, columns = 0, depth = 0;
  std::uint32_t left = 0, right = 0, sum = 0, result = 0;
  VkBool32 saturates = VK_FALSE;
  std::uint32_t scope = 0;
};

}  // namespace frit::device::vulkan
