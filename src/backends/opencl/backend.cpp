#include "backends/opencl/backend.hpp"

#include "backends/opencl/dialect.hpp"
#include "backends/opencl/opencl_device.hpp"
#include "backends/opencl/targets.hpp"
#include "backends/opencl/toolchain.hpp"
#include "device/gpu_node.hpp"
#include "passes/passes.hpp"
#include "schedule/gpu/gpu.hpp"
#include "support/error.hpp"

namespace frit {
namespace {

class OpenclBackend final : public Backend {
 public:
  [[nodiscard]] std::string_view name() const override { return "opencl"; }

  [[nodiscard]] std::vector<Target> targets() const override {
    return {device::opencl::least_target()};
  }
  [[nodiscard]] std::optional<Target> find_target(std::string_view name) const override {
    return device::opencl::parse_target(name);
  }
  [[nodiscard]] bool also_runs(const Target& processor, std::string_view compiled) const override {
    const std::optional<Target> needs = find_target(compiled);
    return compiled == "opencl" || (needs && needs->block_threads <= processor.block_threads &&
                                    needs->shared_bytes <= processor.shared_bytes);
  }

  [[nodiscard]] std::vector<std::string> list_devices() const override {
    return device::opencl::list_devices();
  }
  void require_usable(int index) const override { device::opencl::require_no_defect(index); }
  [[nodiscard]] std::shared_ptr<device::Device> open(int index, int /*threads*/) const override {
    return device::opencl::open_device(index);
  }
  [[nodiscard]] bool may_be_default(int index) const override {
    return device::has_gpu_node() && device::opencl::is_sound_gpu(index);
  }

  [[nodiscard]] passes::Pipeline schedule(const Target& target,
                                          const schedule::Options& options) const override {
    // A buffer takes 16 of the 1,024 bytes of arguments that every driver has. The rest is for
    // sizes.
    constexpr int most_buffers = 56;
    passes::Pipeline pipeline = Backend::schedule(target, options);
    pipeline.push_back({"remove_dead_code", passes::remove_dead_code});
    pipeline.push_back(
        {"pool_operands", [](ir::Program& p) { passes::pool_operands(p, most_buffers); }});
    pipeline.push_back(
        {"place_images", [&](ir::Program& p) { schedule::gpu::place_images(p, target); }});
    return pipeline;
  }
  [[nodiscard]] passes::LoopPasses legalization(const Target& /*target*/,
                                                bool /*fast_math*/) const override {
    return {passes::scalarize(), passes::expand_float_extrema(),
            passes::expand_bf16_casts(passes::NanBits::canonical)};
  }
  [[nodiscard]] std::string print(const Unit& unit, const Target& /*target*/) const override {
    return codegen::opencl::print(unit.functions, unit.fast_math);
  }
  /// Only the driver can compile, so a module is its source, and the device caches the binary.
  [[nodiscard]] MachineCode compile(const Unit& unit, const Target& /*target*/) const override {
    return {unit.source};
  }

  [[nodiscard]] std::unique_ptr<foreign::Toolchain> toolchain(
      const Target& /*target*/, const std::string& /*kernel*/) const override {
    return foreign::opencl_toolchain();
  }
  [[nodiscard]] std::string disassemble(std::string_view /*binary*/,
                                        const Target& /*target*/) const override {
    refuse("only an OpenCL driver has the machine code; --source shows what it is given");
  }
};

}  // namespace

const Backend& opencl_backend() {
  static const Backend& backend = *new OpenclBackend();
  return backend;
}

}  // namespace frit
