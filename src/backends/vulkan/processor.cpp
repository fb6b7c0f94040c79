#include "backends/vulkan/processor.hpp"

#include <spirv/unified1/spirv.hpp>

#include <algorithm>
#include <optional>
#include <tuple>

#include "backends/vulkan/targets.hpp"
#include "support/error.hpp"
#include "support/parallel.hpp"

namespace frit::device::vulkan {
namespace {

constexpr std::uint32_t first_mesa_without_loop_limit = 25;
constexpr const char* dot_extension = VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME;
constexpr std::uint32_t usual_subgroup = 32;
/// Drivers allow more, but not for a kernel that uses many registers.
constexpr std::uint32_t largest_block = 256;
/// Only NVIDIA's driver tells how many multiprocessors there are.
constexpr int discrete_cores = 48, integrated_cores = 8;

/// Every structure of features, chained. Those of absent extensions are left out.
struct Features {
  explicit Features(const std::set<std::string>& extensions) {
    chain(core, v11);
    chain(core, v12);
    if (extensions.contains(VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME)) chain(core, sizes);
    if (extensions.contains(matrix_extension)) chain(core, matrices);
    if (extensions.contains(dot_extension)) chain(core, dots);
  }
  Features(const Features&) = delete;
  Features& operator=(const Features&) = delete;

  /// What every device must have.
  std::vector<std::pair<VkBool32*, const char*>> required() {
    return {{&core.features.shaderInt64, "shaderInt64"},
            {&v12.bufferDeviceAddress, "bufferDeviceAddress"},
            {&v12.timelineSemaphore, "timelineSemaphore"}};
  }

  struct Narrow {
    VkBool32* flag;
    spv::Capability capability;
    const char* name;
  };
  /// What only programs with booleans or with types of 8 or 16 bits need.
  std::vector<Narrow> narrow() {
    return {
        {&v12.storageBuffer8BitAccess, spv::CapabilityStorageBuffer8BitAccess, "8-bit storage"},
        {&v11.storageBuffer16BitAccess, spv::CapabilityStorageBuffer16BitAccess, "16-bit storage"},
        {&v12.shaderInt8, spv::CapabilityInt8, "8-bit integers"},
        {&core.features.shaderInt16, spv::CapabilityInt16, "16-bit integers"}};
  }

  VkPhysicalDeviceFeatures2 core{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2};
  VkPhysicalDeviceVulkan11Features v11{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES};
  VkPhysicalDeviceVulkan12Features v12{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES};
  VkPhysicalDeviceSubgroupSizeControlFeaturesEXT sizes{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES_EXT};
  MatrixFeatures matrices;
  VkPhysicalDeviceShaderIntegerDotProductFeaturesKHR dots{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES_KHR};
};

struct Properties {
  Properties(VkPhysicalDevice device, const std::set<std::string>& offered) {
    chain(core, v11);
    chain(core, v12);
    if (offered.contains(VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME)) chain(core, sizes);
    if (offered.contains(VK_EXT_EXTERNAL_MEMORY_HOST_EXTENSION_NAME)) chain(core, host);
    if (offered.contains(VK_NV_SHADER_SM_BUILTINS_EXTENSION_NAME)) chain(core, nvidia);
    if (offered.contains(VK_KHR_MAINTENANCE_4_EXTENSION_NAME)) chain(core, buffers);
    if (offered.contains(dot_extension)) chain(core, dots);
    driver().GetPhysicalDeviceProperties2(device, &core);
  }

  VkPhysicalDeviceProperties2 core{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2};
  VkPhysicalDeviceVulkan11Properties v11{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES};
  VkPhysicalDeviceVulkan12Properties v12{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES};
  VkPhysicalDeviceSubgroupSizeControlPropertiesEXT sizes{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES_EXT};
  VkPhysicalDeviceExternalMemoryHostPropertiesEXT host{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_EXTERNAL_MEMORY_HOST_PROPERTIES_EXT};
  VkPhysicalDeviceMaintenance4PropertiesKHR buffers{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_4_PROPERTIES_KHR, nullptr, VK_WHOLE_SIZE};
  VkPhysicalDeviceShaderSMBuiltinsPropertiesNV nvidia{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_SM_BUILTINS_PROPERTIES_NV};
  VkPhysicalDeviceShaderIntegerDotProductPropertiesKHR dots{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_PROPERTIES_KHR};
};

/// A float type counts only if it can keep NaN, infinities and signed zeros, and round to nearest.
void describe_floats(Processor& processor, const Features& features,
                     const VkPhysicalDeviceVulkan12Properties& limits) {
  int kept = 0;
  const auto note = [&](int bytes, VkBool32 is_there, VkBool32 keeps_subnormals) {
    if (is_there == VK_FALSE) return;
    processor.float_bytes |= bytes;
    if (keeps_subnormals != VK_FALSE) kept |= bytes;
  };
  note(2,
       features.v12.shaderFloat16 & limits.shaderSignedZeroInfNanPreserveFloat16 &
           limits.shaderRoundingModeRTEFloat16,
       limits.shaderDenormPreserveFloat16);
  note(4, limits.shaderSignedZeroInfNanPreserveFloat32 & limits.shaderRoundingModeRTEFloat32,
       limits.shaderDenormPreserveFloat32);
  note(8,
       features.core.features.shaderFloat64 & limits.shaderSignedZeroInfNanPreserveFloat64 &
           limits.shaderRoundingModeRTEFloat64,
       limits.shaderDenormPreserveFloat64);
  // The sizes that must all have the same mode, of which none gets it unless all can.
  const VkShaderFloatControlsIndependence independence = limits.denormBehaviorIndependence;
  const int tied = independence == VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_ALL           ? 0
                   : independence == VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_32_BIT_ONLY ? 2 | 8
                                                                                       : 2 | 4 | 8;
  processor.target.subnormal_bytes =
      (processor.float_bytes & tied & ~kept) == 0 ? kept : kept & ~tied;
  processor.target.has_f64 = (processor.float_bytes & sizeof(double)) != 0;
}

/// Kernels use subgroups only where their size is certain and all are full.
void describe_subgroups(Processor& processor, const Features& features, const Properties& limits) {
  const auto& sizes = limits.sizes;
  const bool is_fixed = sizes.minSubgroupSize == sizes.maxSubgroupSize;
  const bool can_choose = features.sizes.subgroupSizeControl != VK_FALSE &&
                          (sizes.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT) != 0;
  if ((limits.v11.subgroupSupportedOperations & VK_SUBGROUP_FEATURE_SHUFFLE_BIT) == 0 ||
      features.sizes.computeFullSubgroups == VK_FALSE || (!is_fixed && !can_choose)) {
    return;
  }
  processor.chooses_subgroup = !is_fixed;
  processor.target.subgroup =
      static_cast<int>(std::clamp(usual_subgroup, sizes.minSubgroupSize, sizes.maxSubgroupSize));
}

/// Takes the largest instruction that multiplies f16 with sums in f32. Several of one that is not
/// square make up a product of 16 by 16.
void describe_matrices(Processor& processor, const Features& features) {
  Target& target = processor.target;
  if (features.matrices.matrices == VK_FALSE || features.v12.vulkanMemoryModel == VK_FALSE ||
      (processor.float_bytes & 2) == 0) {
    return;
  }
  const auto list =
      reinterpret_cast<VkResult (*)(VkPhysicalDevice, std::uint32_t*, MatrixProperties*)>(
          driver().find(driver().instance, "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR"));
  int best = 0;
  for (const MatrixProperties& kind : enumerate(MatrixProperties(), list, processor.handle)) {
    const Target::MatrixPiece piece{static_cast<int>(kind.rows), static_cast<int>(kind.columns),
                                    static_cast<int>(kind.depth)};
    const int side = std::max({piece.rows, piece.columns, piece.depth});
    if (!can_use_matrices(target, side) || !is_piece_of(side, piece) || kind.left != kind.float16 ||
        kind.right != kind.float16 || kind.sum != kind.float32 || kind.result != kind.float32 ||
        kind.scope != kind.subgroup || kind.saturates != VK_FALSE) {
      continue;
    }
    const int volume = piece.rows * piece.columns * piece.depth;
    if (volume <= best) continue;
    best = volume;
    target.matrix_side = side;
    target.matrix_piece = volume == side * side * side ? Target::MatrixPiece() : piece;
  }
}

/// A driver may have the instruction and only imitate it, which is slower than plain arithmetic.
ByteDots quick_dots(const VkPhysicalDeviceShaderIntegerDotProductPropertiesKHR& dots) {
  if (dots.integerDotProduct4x8BitPackedSignedAccelerated == VK_FALSE ||
      dots.integerDotProduct4x8BitPackedUnsignedAccelerated == VK_FALSE)
    return ByteDots::none;
  return dots.integerDotProduct4x8BitPackedMixedSignednessAccelerated != VK_FALSE ? ByteDots::any
                                                                                  : ByteDots::alike;
}

/// A family without graphics is best, if it has timers: its work does not hold up the desktop.
std::optional<std::uint32_t> choose_family(const std::vector<VkQueueFamilyProperties>& families) {
  const auto merit = [](const VkQueueFamilyProperties& family) {
    return std::tuple((family.queueFlags & VK_QUEUE_COMPUTE_BIT) != 0,
                      family.timestampValidBits > 0,
                      (family.queueFlags & VK_QUEUE_GRAPHICS_BIT) == 0);
  };
  const auto best = std::ranges::max_element(families, {}, merit);
  if (best == families.end() || !std::get<0>(merit(*best))) return std::nullopt;
  return best - families.begin();
}

std::vector<Processor> find_processors() {
  std::vector<Processor> found;
  for (VkPhysicalDevice device :
       enumerate(VkPhysicalDevice(), driver().EnumeratePhysicalDevices, driver().instance))
    found.emplace_back(device);
  if (found.empty())
    refuse("no Vulkan driver has a device; install the GPU's, or lavapipe (mesa-vulkan-drivers)");
  std::ranges::stable_sort(found, std::greater(), [](const Processor& processor) {
    return std::tuple(processor.defect.empty(), processor.is_gpu(), processor.lacking.empty(),
                      processor.is_discrete());
  });
  return found;
}

}  // namespace

Processor::Processor(VkPhysicalDevice device) : handle(device), target(least_target()) {
  const Driver& api = driver();
  api.GetPhysicalDeviceProperties(device, &properties);
  api.GetPhysicalDeviceMemoryProperties(device, &memory);
  const std::string name = properties.deviceName;
  if (properties.apiVersion < VK_API_VERSION_1_2) {
    defect = fmt::format("{} has Vulkan 1.{}, and frit needs 1.2", name,
                         VK_API_VERSION_MINOR(properties.apiVersion));
    return;
  }
  std::set<std::string> offered;
  for (const auto& extension :
       enumerate(VkExtensionProperties(), api.EnumerateDeviceExtensionProperties, device, nullptr))
    offered.insert(extension.extensionName);
  for (const char* wanted :
       {VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME, VK_EXT_EXTERNAL_MEMORY_HOST_EXTENSION_NAME,
        VK_KHR_EXTERNAL_MEMORY_FD_EXTENSION_NAME, VK_EXT_EXTERNAL_MEMORY_DMA_BUF_EXTENSION_NAME,
        matrix_extension, dot_extension}) {
    if (offered.contains(wanted)) extensions.insert(wanted);
  }
  Features features(extensions);
  api.GetPhysicalDeviceFeatures2(device, &features.core);
  const Properties limits(device, offered);

  const auto families =
      enumerate(VkQueueFamilyProperties(), api.GetPhysicalDeviceQueueFamilyProperties, device);
  const std::optional<std::uint32_t> chosen = choose_family(families);
  family = chosen.value_or(0);
  if (chosen) timestamp_bits = families[family].timestampValidBits;
  target.largest_buffer = static_cast<std::int64_t>(std::min(
      {limits.v11.maxMemoryAllocationSize, limits.buffers.maxBufferSize, VkDeviceSize{1} << 62}));
  host_alignment = static_cast<std::int64_t>(limits.host.minImportedHostPointerAlignment);
  identity.add(digest_of(properties.pipelineCacheUUID, VK_UUID_SIZE))
      .add(properties.driverVersion)
      .add(name);

  target.cores = limits.nvidia.shaderSMCount > 0 ? static_cast<int>(limits.nvidia.shaderSMCount)
                 : !is_gpu()                     ? available_cores()
                 : is_discrete()                 ? discrete_cores
                                                 : integrated_cores;
  target.shared_bytes = properties.limits.maxComputeSharedMemorySize;
  // On lavapipe the tiles of larger blocks are no faster, and take long to compile.
  if (is_gpu() && properties.limits.maxComputeWorkGroupInvocations >= largest_block &&
      properties.limits.maxComputeWorkGroupSize[0] >= largest_block) {
    target.block_threads = largest_block;
  }
  const bool is_lavapipe = limits.v12.driverID == VK_DRIVER_ID_MESA_LLVMPIPE;
  target.exact_division = is_lavapipe;
  if (!is_lavapipe ||
      VK_API_VERSION_MAJOR(properties.driverVersion) >= first_mesa_without_loop_limit)
    target.loop_trips = 0;
  describe_floats(*this, features, limits.v12);
  describe_subgroups(*this, features, limits);
  describe_matrices(*this, features);
  if (target.matrix_side == 0) extensions.erase(matrix_extension);
  if (features.dots.shaderIntegerDotProduct == VK_FALSE) extensions.erase(dot_extension);
  if (extensions.contains(dot_extension)) target.byte_dots = quick_dots(limits.dots);
  target.name = target_name(target);

  description =
      fmt::format("{} ({}){}{}{}", name, std::string(limits.v12.driverInfo),
                  (float_bytes & 2) != 0 ? "" : ", no f16", target.has_f64 ? "" : ", no f64",
                  target.matrix_side > 0 ? "" : ", no cooperative matrices");
  for (const auto& [flag, capability, feature] : features.narrow()) {
    if (*flag != VK_FALSE) continue;
    lacking[capability] = feature;
    description.append(", no ").append(feature);
  }
  std::string lacks = chosen ? "" : ", a compute queue";
  if ((float_bytes & sizeof(float)) == 0) lacks += ", IEEE float controls";
  for (const auto& [flag, feature] : features.required()) {
    if (*flag == VK_FALSE) lacks.append(", ").append(feature);
  }
  if (!lacks.empty()) defect = name + " lacks" + lacks.substr(1);
}

VkDevice Processor::create_device() const {
  Features features(extensions);
  for (const auto& [flag, feature] : features.required()) *flag = VK_TRUE;
  const auto enable = [](VkBool32& flag, bool wanted) { flag = wanted ? VK_TRUE : VK_FALSE; };
  for (const auto& [flag, capability, feature] : features.narrow())
    enable(*flag, !lacking.contains(capability));
  enable(features.v12.shaderFloat16, (float_bytes & 2) != 0);
  enable(features.core.features.shaderFloat64, target.has_f64);
  enable(features.sizes.computeFullSubgroups, target.subgroup > 1);
  enable(features.sizes.subgroupSizeControl, chooses_subgroup);
  enable(features.matrices.matrices, target.matrix_side > 0);
  enable(features.v12.vulkanMemoryModel, target.matrix_side > 0);
  enable(features.dots.shaderIntegerDotProduct, extensions.contains(dot_extension));
  std::vector<const char*> names;
  names.reserve(extensions.size());
  for (const std::string& name : extensions) names.push_back(name.c_str());
  const float priority = 1;
  const VkDeviceQueueCreateInfo queue{.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                      .queueFamilyIndex = family,
                                      .queueCount = 1,
                                      .pQueuePriorities = &priority};
  const VkDeviceCreateInfo info{.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                .pNext = &features.core,
                                .queueCreateInfoCount = 1,
                                .pQueueCreateInfos = &queue,
                                .enabledExtensionCount = static_cast<std::uint32_t>(names.size()),
                                .ppEnabledExtensionNames = names.data()};
  VkDevice device = nullptr;
  check(driver().CreateDevice(handle, &info, nullptr, &device), "open the device");
  return device;
}

const std::vector<Processor>& processors() {
  static const auto& all = *new std::vector(find_processors());
  return all;
}

}  // namespace frit::device::vulkan
