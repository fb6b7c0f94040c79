// A stand-in for libvulkan.so.1 that passes calls to the real LOADER, and makes its devices poorer.
// It refuses what such a device would. FRIT_SIMULATOR_VULKAN has any of:
//
//   cap=BYTES         the largest allocation
//   no-8-bit          no 8-bit storage
//   no-64-bit         no 64-bit integers
//   subnormals=MASK   the sizes of the floats that can keep them, with one mode for f16 and f64
//   compute-family    a second family of queues, without graphics
#define VK_NO_PROTOTYPES
#include <dlfcn.h>
#include <vulkan/vulkan_core.h>
#include <spirv/unified1/spirv.hpp>

#include <cstring>
#include <string_view>

#include "stand_ins/log.hpp"

namespace {

using stand_in::log;

bool has(const char* trait) {
  return stand_in::variable("FRIT_SIMULATOR_VULKAN").find(trait) != std::string::npos;
}

VkDeviceSize number_after(const char* trait) {
  const std::string traits = stand_in::variable("FRIT_SIMULATOR_VULKAN");
  return std::stoull(traits.substr(traits.find(trait) + std::strlen(trait)));
}

/// The structure of a type in a chain, which must have one.
template <class Structure>
Structure& find_in(const void* chain, VkStructureType type) {
  auto* link = static_cast<VkBaseOutStructure*>(const_cast<void*>(chain));
  while (link->sType != type) link = link->pNext;
  return *reinterpret_cast<Structure*>(link);
}

VkBool32& storage_of_bytes(const void* chain) {
  return find_in<VkPhysicalDeviceVulkan12Features>(
             chain, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES)
      .storageBuffer8BitAccess;
}

/// The loader's function in the place of each of the wrappers below.
template <auto wrapper>
decltype(wrapper) real = nullptr;

void get_features(VkPhysicalDevice device, VkPhysicalDeviceFeatures2* features) {
  real<get_features>(device, features);
  if (has("no-8-bit")) storage_of_bytes(features) = VK_FALSE;
  if (has("no-64-bit")) features->features.shaderInt64 = VK_FALSE;
}

void get_properties(VkPhysicalDevice device, VkPhysicalDeviceProperties2* properties) {
  real<get_properties>(device, properties);
  if (has("cap=")) {
    find_in<VkPhysicalDeviceVulkan11Properties>(
        properties, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES)
        .maxMemoryAllocationSize = number_after("cap=");
  }
  if (!has("subnormals=")) return;
  auto& floats = find_in<VkPhysicalDeviceVulkan12Properties>(
      properties, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES);
  const VkDeviceSize mask = number_after("subnormals=");
  floats.denormBehaviorIndependence = VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_32_BIT_ONLY;
  floats.shaderDenormPreserveFloat16 = mask / 2 % 2;
  floats.shaderDenormPreserveFloat32 = mask / 4 % 2;
  floats.shaderDenormPreserveFloat64 = mask / 8 % 2;
}

void get_families(VkPhysicalDevice device, std::uint32_t* count,
                  VkQueueFamilyProperties* families) {
  real<get_families>(device, count, families);
  if (!has("compute-family")) return;
  *count = 2;
  if (families == nullptr) return;
  families[1] = families[0];
  families[1].queueFlags &= ~VK_QUEUE_GRAPHICS_BIT;
}

VkResult create_device(VkPhysicalDevice physical, const VkDeviceCreateInfo* info,
                       const VkAllocationCallbacks* allocator, VkDevice* device) {
  if (has("no-8-bit") && storage_of_bytes(info) != VK_FALSE) return VK_ERROR_FEATURE_NOT_PRESENT;
  VkDeviceQueueCreateInfo queue = info->pQueueCreateInfos[0];
  log("family", queue.queueFamilyIndex);
  if (has("compute-family")) queue.queueFamilyIndex = 0;
  VkDeviceCreateInfo changed = *info;
  changed.pQueueCreateInfos = &queue;
  return real<create_device>(physical, &changed, allocator, device);
}

void get_queue(VkDevice device, std::uint32_t family, std::uint32_t index, VkQueue* queue) {
  real<get_queue>(device, has("compute-family") ? 0 : family, index, queue);
}

VkResult create_pool(VkDevice device, const VkCommandPoolCreateInfo* info,
                     const VkAllocationCallbacks* allocator, VkCommandPool* pool) {
  VkCommandPoolCreateInfo changed = *info;
  if (has("compute-family")) changed.queueFamilyIndex = 0;
  return real<create_pool>(device, &changed, allocator, pool);
}

VkResult allocate(VkDevice device, const VkMemoryAllocateInfo* info,
                  const VkAllocationCallbacks* allocator, VkDeviceMemory* memory) {
  log("allocate", info->allocationSize);
  if (has("cap=") && info->allocationSize > number_after("cap="))
    return VK_ERROR_OUT_OF_DEVICE_MEMORY;
  return real<allocate>(device, info, allocator, memory);
}

VkResult create_shader(VkDevice device, const VkShaderModuleCreateInfo* info,
                       const VkAllocationCallbacks* allocator, VkShaderModule* shader) {
  constexpr int header_words = 5;
  for (const std::uint32_t* word = info->pCode + header_words;
       (*word & spv::OpCodeMask) == spv::OpCapability; word += 2) {
    if (has("no-8-bit") && word[1] == spv::CapabilityStorageBuffer8BitAccess)
      return VK_ERROR_FEATURE_NOT_PRESENT;
  }
  return real<create_shader>(device, info, allocator, shader);
}

template <auto wrapper>
PFN_vkVoidFunction wrap(PFN_vkVoidFunction function) {
  real<wrapper> = reinterpret_cast<decltype(wrapper)>(function);
  return reinterpret_cast<PFN_vkVoidFunction>(wrapper);
}

PFN_vkVoidFunction find_for_device(VkDevice device, const char* wanted) {
  const PFN_vkVoidFunction function = real<find_for_device>(device, wanted);
  const std::string_view name = wanted;
  if (name == "vkGetDeviceQueue") return wrap<get_queue>(function);
  if (name == "vkCreateCommandPool") return wrap<create_pool>(function);
  if (name == "vkAllocateMemory") return wrap<allocate>(function);
  if (name == "vkCreateShaderModule") return wrap<create_shader>(function);
  return function;
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): the loader's name
extern "C" PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance instance, const char* wanted) {
  static const auto find = reinterpret_cast<PFN_vkGetInstanceProcAddr>(
      dlsym(dlopen(LOADER, RTLD_NOW), "vkGetInstanceProcAddr"));
  const PFN_vkVoidFunction function = find(instance, wanted);
  const std::string_view name = wanted;
  if (name == "vkGetPhysicalDeviceFeatures2") return wrap<get_features>(function);
  if (name == "vkGetPhysicalDeviceProperties2") return wrap<get_properties>(function);
  if (name == "vkGetPhysicalDeviceQueueFamilyProperties") return wrap<get_families>(function);
  if (name == "vkCreateDevice") return wrap<create_device>(function);
  if (name == "vkGetDeviceProcAddr") return wrap<find_for_device>(function);
  return function;
}
