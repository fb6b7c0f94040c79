#pragma once

#include <map>
#include <set>

#include "backends/vulkan/driver.hpp"
#include "support/hash.hpp"
#include "target/target.hpp"

namespace frit::device::vulkan {

/// What a driver says about one of its devices.
struct Processor {
  explicit Processor(VkPhysicalDevice device);

  /// A device with one queue, and with every feature that generated kernels may use.
  [[nodiscard]] VkDevice create_device() const;

  VkPhysicalDevice handle;
  VkPhysicalDeviceProperties properties{};
  VkPhysicalDeviceMemoryProperties memory{};
  std::string description;
  std::string defect;  ///< why frit cannot use it, or empty
  Digest identity;     ///< of the hardware and its compiler, for the keys of pipeline caches
  Target target;
  std::set<std::string> extensions;  ///< those that frit enables
  /// The SPIR-V capabilities for narrow types that it lacks, with their names.
  std::map<std::uint32_t, std::string> lacking;
  std::uint32_t family = 0;  ///< the queue family that frit uses
  std::uint32_t timestamp_bits = 0;
  std::uint32_t float_bytes = 0;    ///< a mask of the sizes of the floats that it has
  bool chooses_subgroup = false;    ///< whether a pipeline must ask for target.subgroup
  std::int64_t host_alignment = 0;  ///< of imported host memory; 0 if it takes none

  [[nodiscard]] bool is_gpu() const { return properties.deviceType != VK_PHYSICAL_DEVICE_TYPE_CPU; }
  [[nodiscard]] bool is_discrete() const {
    return properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
  }
};

/// The Vulkan devices: discrete GPUs first, and those with a defect last. Refuses if there is none.
const std::vector<Processor>& processors();

}  // namespace frit::device::vulkan
