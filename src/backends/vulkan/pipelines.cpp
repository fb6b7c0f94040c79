#include "backends/vulkan/pipelines.hpp"

#include <spirv/unified1/spirv.hpp>

#include "backends/vulkan/spirv_bundle.hpp"
#include "support/cache.hpp"
#include "support/error.hpp"

namespace frit::device::vulkan {
namespace {

void require_capabilities(const Processor& processor, const spirv_bundle::Shader& shader) {
  // They come first, after the header.
  constexpr std::size_t header_words = 5;
  constexpr std::uint32_t declaration = 2U << spv::WordCountShift | spv::OpCapability;
  const std::vector<std::uint32_t>& code = shader.code;
  for (std::size_t i = header_words; i + 1 < code.size() && code[i] == declaration; i += 2) {
    if (const auto found = processor.lacking.find(code[i + 1]); found != processor.lacking.end()) {
      refuse(
          "the kernel {} needs {}, which {} lacks; keep booleans and narrow types in 32 bits, or "
          "use opencl",
          shader.name, found->second, std::string(processor.properties.deviceName));
    }
  }
}

Pipeline compile(const Context& context, const spirv_bundle::Shader& shader,
                 VkPipelineCache cache) {
  const DeviceFunctions& api = context.api;
  const Processor& processor = context.processor;
  if (const std::uint32_t missing = shader.float_bytes & ~processor.float_bytes; missing != 0) {
    refuse("the kernel {} needs {}, which {} lacks; use f32", shader.name,
           (missing & sizeof(double)) != 0 ? "f64" : "f16", processor.description);
  }
  require_capabilities(processor, shader);
  const Owned<VkShaderModule> module =
      context.create("load a kernel", api.CreateShaderModule, api.DestroyShaderModule,
                     {.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                      .codeSize = shader.code.size() * sizeof(std::uint32_t),
                      .pCode = shader.code.data()});
  VkComputePipelineCreateInfo info{
      .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
      .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                .module = module.get(),
                .pName = "main"},
      .layout = context.layout()};
  VkPipelineShaderStageRequiredSubgroupSizeCreateInfoEXT size{
      VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO_EXT, nullptr,
      shader.subgroup};
  if (shader.subgroup != 0) {
    FRIT_ASSERT(static_cast<int>(shader.subgroup) == processor.target.subgroup);
    info.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT_EXT;
    if (processor.chooses_subgroup) chain(info.stage, size);
  }
  VkPipeline pipeline = nullptr;
  check(api.CreateComputePipelines(context.device, cache, 1, &info, nullptr, &pipeline),
        "compile the kernel " + shader.name);
  return {{pipeline, {context.device, api.DestroyPipeline}}, static_cast<int>(shader.addresses)};
}

}  // namespace

Pipelines::Pipelines(const Context& context, std::string_view binary) {
  const DeviceFunctions& api = context.api;
  const auto compile_all = [&](const std::string& earlier) {
    Owned<VkPipelineCache> cache =
        context.create("make a pipeline cache", api.CreatePipelineCache, api.DestroyPipelineCache,
                       {.sType = VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO,
                        .initialDataSize = earlier.size(),
                        .pInitialData = earlier.data()});
    for (const spirv_bundle::Shader& shader : spirv_bundle::split(binary))
      pipelines_[shader.name] = compile(context, shader, cache.get());
    return cache;
  };
  const std::string stored = cached(Digest(context.processor.identity).add(binary), [&] {
    const Owned<VkPipelineCache> cache = compile_all("");
    std::size_t size = 0;
    check(api.GetPipelineCacheData(context.device, cache.get(), &size, nullptr), "save pipelines");
    std::string bytes(size, '\0');
    check(api.GetPipelineCacheData(context.device, cache.get(), &size, bytes.data()),
          "save pipelines");
    return bytes.substr(0, size);
  });
  if (pipelines_.empty()) compile_all(stored);
}

const Pipeline& Pipelines::named(const std::string& name) const {
  const auto found = pipelines_.find(name);
  if (found == pipelines_.end()) refuse("the code has no kernel named '{}'", name);
  return found->second;
}

}  // namespace frit::device::vulkan
