// vulkan_dispatch SHADER.spv: one dispatch of 4 groups, for a driver that records its packets. It
// also prints the driver's descriptors of a linear RGBA image of f16, sampled and for storage.
#include <vulkan/vulkan_core.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <string>

namespace {

void check(VkResult result) {
  if (result == VK_SUCCESS) return;
  std::fprintf(stderr, "Vulkan error %d\n", result);
  std::exit(1);
}

/// Calls a function whose last two parameters are an allocator and the new handle.
template <class Handle, class Function, class... Arguments>
Handle create(Function function, Arguments... arguments) {
  Handle handle{};
  check(function(arguments..., nullptr, &handle));
  return handle;
}

VkDevice open_device() {
  const VkApplicationInfo application{.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                      .apiVersion = VK_API_VERSION_1_1};
  const VkInstanceCreateInfo start{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                   .pApplicationInfo = &application};
  VkPhysicalDevice gpu = nullptr;
  uint32_t count = 1;
  check(vkEnumeratePhysicalDevices(create<VkInstance>(vkCreateInstance, &start), &count, &gpu));
  const float priority = 1;
  const VkDeviceQueueCreateInfo queue{.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                      .queueCount = 1,
                                      .pQueuePriorities = &priority};
  const char* extension = VK_EXT_DESCRIPTOR_BUFFER_EXTENSION_NAME;
  const VkDeviceCreateInfo device{.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                  .queueCreateInfoCount = 1,
                                  .pQueueCreateInfos = &queue,
                                  .enabledExtensionCount = 1,
                                  .ppEnabledExtensionNames = &extension};
  return create<VkDevice>(vkCreateDevice, gpu, &device);
}

void print_descriptors(VkDevice device) {
  constexpr VkFormat format = VK_FORMAT_R16G16B16A16_SFLOAT;
  const VkImageCreateInfo shape{.sType = VK_STRUCTURE_TYPE_IMAGE_CREATE_INFO,
                                .imageType = VK_IMAGE_TYPE_2D,
                                .format = format,
                                .extent = {1024, 2, 1},
                                .mipLevels = 1,
                                .arrayLayers = 1,
                                .samples = VK_SAMPLE_COUNT_1_BIT,
                                .tiling = VK_IMAGE_TILING_LINEAR,
                                .usage = VK_IMAGE_USAGE_SAMPLED_BIT | VK_IMAGE_USAGE_STORAGE_BIT};
  auto* image = create<VkImage>(vkCreateImage, device, &shape);
  const VkMemoryAllocateInfo memory{.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                    .allocationSize = 1 << 20};
  check(vkBindImageMemory(device, image, create<VkDeviceMemory>(vkAllocateMemory, device, &memory),
                          0));
  const VkImageViewCreateInfo whole{.sType = VK_STRUCTURE_TYPE_IMAGE_VIEW_CREATE_INFO,
                                    .image = image,
                                    .viewType = VK_IMAGE_VIEW_TYPE_2D,
                                    .format = format,
                                    .subresourceRange = {VK_IMAGE_ASPECT_COLOR_BIT, 0, 1, 0, 1}};
  const VkDescriptorImageInfo view{nullptr, create<VkImageView>(vkCreateImageView, device, &whole),
                                   VK_IMAGE_LAYOUT_GENERAL};
  const auto describe =
      reinterpret_cast<PFN_vkGetDescriptorEXT>(vkGetDeviceProcAddr(device, "vkGetDescriptorEXT"));
  for (const auto type : {VK_DESCRIPTOR_TYPE_SAMPLED_IMAGE, VK_DESCRIPTOR_TYPE_STORAGE_IMAGE}) {
    const VkDescriptorGetInfoEXT request{.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_GET_INFO_EXT,
                                         .type = type,
                                         .data = {.pSampledImage = &view}};
    std::array<uint32_t, 16> words{};
    describe(device, &request, sizeof(words), words.data());
    for (const uint32_t word : words) std::printf("%08x ", word);
    std::printf("\n");
  }
}

VkPipeline compile(VkDevice device, const char* path) {
  std::ifstream file(path, std::ios::binary);
  const std::string code(std::istreambuf_iterator<char>(file), {});
  const VkShaderModuleCreateInfo module{.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                        .codeSize = code.size(),
                                        .pCode = reinterpret_cast<const uint32_t*>(code.data())};
  const VkPipelineLayoutCreateInfo layout{VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO};
  const VkComputePipelineCreateInfo pipeline{
      .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
      .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                .module = create<VkShaderModule>(vkCreateShaderModule, device, &module),
                .pName = "main"},
      .layout = create<VkPipelineLayout>(vkCreatePipelineLayout, device, &layout)};
  return create<VkPipeline>(vkCreateComputePipelines, device, nullptr, 1, &pipeline);
}

void dispatch(VkDevice device, VkPipeline pipeline) {
  const VkCommandPoolCreateInfo pool{VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO};
  const VkCommandBufferAllocateInfo allocation{
      .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
      .commandPool = create<VkCommandPool>(vkCreateCommandPool, device, &pool),
      .commandBufferCount = 1};
  VkCommandBuffer commands = nullptr;
  check(vkAllocateCommandBuffers(device, &allocation, &commands));
  const VkCommandBufferBeginInfo begin{VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
  check(vkBeginCommandBuffer(commands, &begin));
  vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline);
  vkCmdDispatch(commands, 4, 1, 1);
  check(vkEndCommandBuffer(commands));
  VkQueue queue = nullptr;
  vkGetDeviceQueue(device, 0, 0, &queue);
  const VkSubmitInfo submission{.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                                .commandBufferCount = 1,
                                .pCommandBuffers = &commands};
  check(vkQueueSubmit(queue, 1, &submission, nullptr));
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  VkDevice device = open_device();
  print_descriptors(device);
  dispatch(device, compile(device, argv[1]));
}
