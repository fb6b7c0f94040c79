#include "backends/vulkan/backend.hpp"

#include "backends/vulkan/targets.hpp"
#include "backends/vulkan/translate.hpp"
#include "backends/vulkan/vulkan_device.hpp"
#include "codegen/disassembler.hpp"
#include "device/gpu_node.hpp"
#include "support/error.hpp"
#include "support/process.hpp"

namespace frit {
namespace {

class VulkanBackend final : public Backend {
 public:
  [[nodiscard]] std::string_view name() const override { return "vulkan"; }

  [[nodiscard]] std::vector<Target> targets() const override {
    return {device::vulkan::least_target()};
  }
  [[nodiscard]] std::optional<Target> find_target(std::string_view name) const override {
    return device::vulkan::parse_target(name);
  }
  [[nodiscard]] bool also_runs(const Target& processor, std::string_view compiled) const override {
    Target without_dots = processor;
    without_dots.byte_dots = ByteDots::none;
    return compiled == "vulkan" || compiled == device::vulkan::target_name(without_dots);
  }

  [[nodiscard]] std::vector<std::string> list_devices() const override {
    return device::vulkan::list_devices();
  }
  void require_usable(int index) const override { device::vulkan::require_no_defect(index); }
  [[nodiscard]] std::shared_ptr<device::Device> open(int index, int /*threads*/) const override {
    return device::vulkan::open_device(index);
  }
  [[nodiscard]] bool may_be_default(int index) const override {
    return device::has_gpu_node() && device::vulkan::is_sound_gpu(index);
  }

  [[nodiscard]] passes::LoopPasses legalization(const Target& target,
                                                bool fast_math) const override {
    return passes::to_simple_scalars(
        target.has_f64, fast_math ? passes::NativeExp::always : passes::NativeExp::never);
  }
  [[nodiscard]] std::string print(const Unit& unit, const Target& /*target*/) const override {
    std::string text;
    for (const ir::Function* function : unit.functions) text += to_string(*function) + '\n';
    return text;
  }
  [[nodiscard]] bool compiles_source() const override { return false; }
  [[nodiscard]] MachineCode compile(const Unit& unit, const Target& target) const override {
    std::vector<spirv_bundle::Shader> shaders;
    shaders.reserve(unit.functions.size());
    for (const ir::Function* function : unit.functions) {
      shaders.push_back(
          codegen::spirv::translate(*function, target, unit.fast_math || function->narrow_results));
    }
    return {spirv_bundle::join(shaders)};
  }

  [[nodiscard]] std::string disassemble(std::string_view binary,
                                        const Target& /*target*/) const override {
    const std::optional<std::string> program = find_program("spirv-dis");
    if (!program) refuse("--asm needs spirv-dis, from spirv-tools, in PATH");
    std::string listing;
    for (const spirv_bundle::Shader& shader : spirv_bundle::split(binary)) {
      const std::string_view code(reinterpret_cast<const char*>(shader.code.data()),
                                  shader.code.size() * sizeof(std::uint32_t));
      listing +=
          fmt::format("; kernel {}\n{}", shader.name, codegen::run_disassembler({*program}, code));
    }
    return listing;
  }
};

}  // namespace

const Backend& vulkan_backend() {
  static const Backend& backend = *new VulkanBackend();
  return backend;
}

}  // namespace frit
