#include "backends/cuda/backend.hpp"

#include "backends/cuda/byte_casts.hpp"
#include "backends/cuda/compiler.hpp"
#include "backends/cuda/cuda_device.hpp"
#include "backends/cuda/dialect.hpp"
#include "backends/cuda/nvrtc.hpp"
#include "backends/cuda/targets.hpp"
#include "backends/cuda/toolchain.hpp"

namespace frit {
namespace {

class CudaBackend final : public Backend {
 public:
  [[nodiscard]] std::string_view name() const override { return "cuda"; }

  [[nodiscard]] std::vector<Target> targets() const override {
    return device::cuda::cuda_targets();
  }
  [[nodiscard]] bool also_runs(const Target& processor, std::string_view compiled) const override {
    return device::cuda::runs_earlier_code(processor, compiled);
  }
  [[nodiscard]] bool recompiles(const Target& processor, std::string_view compiled) const override {
    return device::cuda::is_earlier_in_generation(processor, compiled);
  }

  [[nodiscard]] std::vector<std::string> list_devices() const override {
    return device::cuda::list_gpus();
  }
  void require_usable(int index) const override {
    codegen::cuda::require_nvrtc_for_driver(device::cuda::target_of_gpu(index));
  }
  [[nodiscard]] std::shared_ptr<device::Device> open(int index, int /*threads*/) const override {
    return device::cuda::open_gpu(index);
  }

  [[nodiscard]] passes::Pipeline schedule(const Target& target,
                                          const schedule::Options& options) const override {
    passes::Pipeline pipeline = Backend::schedule(target, options);
    pipeline.push_back({"cheapen_byte_casts", codegen::cuda::cheapen_byte_casts});
    return pipeline;
  }
  [[nodiscard]] std::string print(const Unit& unit, const Target& target) const override {
    return codegen::cuda::print(unit.functions, target, unit.fast_math);
  }
  [[nodiscard]] MachineCode compile(const Unit& unit, const Target& target) const override {
    return {codegen::cuda::compile(unit.source, target)};
  }

  [[nodiscard]] std::unique_ptr<foreign::Toolchain> toolchain(
      const Target& target, const std::string& /*kernel*/) const override {
    return foreign::cuda_toolchain(target);
  }
  [[nodiscard]] std::string disassemble(std::string_view binary,
                                        const Target& /*target*/) const override {
    return codegen::cuda::disassemble(binary);
  }
};

}  // namespace

const Backend& cuda_backend() {
  static const Backend& backend = *new CudaBackend();
  return backend;
}

}  // namespace frit
