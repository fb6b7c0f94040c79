#include "backends/nak/backend.hpp"

#include <algorithm>

#include "backends/cuda/compiler.hpp"
#include "backends/cuda/cuda_device.hpp"
#include "backends/cuda/targets.hpp"
#include "backends/cuda/toolchain.hpp"
#include "backends/mesa/backend.hpp"

namespace frit {
namespace {

/// The same GPU as NAK can use it: with what every GPU has, and tensor cores.
Target with_nak(const Target& gpu) {
  constexpr std::int64_t most_shared = 96 * kibibyte;
  // NAK does not know how long Blackwell's tensor cores take, and would read their results early.
  const bool has_matrices = gpu.capability >= 80 && gpu.capability < 100;
  return {.backend = "nak",
          .name = "nak-" + gpu.name,
          .cores = gpu.cores,
          .vector_registers = gpu.vector_registers,
          .shared_bytes = std::min(gpu.shared_bytes, most_shared),
          .cache_bytes = gpu.cache_bytes,
          .capability = gpu.capability,
          .matrix_side = has_matrices ? 16 : 0,
          .exact_division = false,
          .compiles_long_code = true};
}

class NakBackend final : public mesa::MesaBackend {
 public:
  NakBackend() : MesaBackend(mesa::nak) {}

  [[nodiscard]] std::string_view name() const override { return "nak"; }

  [[nodiscard]] std::vector<Target> targets() const override {
    std::vector<Target> gpus = device::cuda::cuda_targets();
    std::ranges::transform(gpus, gpus.begin(), with_nak);
    return gpus;
  }
  [[nodiscard]] bool also_runs(const Target& processor, std::string_view compiled) const override {
    return device::cuda::runs_earlier_code(processor, compiled);
  }
  [[nodiscard]] bool recompiles(const Target& processor, std::string_view compiled) const override {
    return device::cuda::is_earlier_in_generation(processor, compiled);
  }

  [[nodiscard]] std::vector<std::string> list_devices() const override {
    std::vector<std::string> gpus = device::cuda::list_gpus();
    require_plugin();
    return gpus;
  }
  void require_usable(int index) const override { device::cuda::target_of_gpu(index); }
  /// It opens without Mesa too, since it can run plans.
  [[nodiscard]] std::shared_ptr<device::Device> open(int index, int /*threads*/) const override {
    const std::shared_ptr<device::Device> gpu = device::cuda::open_gpu(index);
    return device::cuda::with_target(*gpu, with_nak(gpu->target()));
  }

  [[nodiscard]] passes::LoopPasses legalization(const Target& target,
                                                bool fast_math) const override {
    return passes::to_simple_scalars(target.has_f64, fast_math
                                                         ? passes::NativeExp::always
                                                         : passes::NativeExp::for_narrow_results);
  }

  [[nodiscard]] std::unique_ptr<foreign::Toolchain> toolchain(
      const Target& target, const std::string& /*kernel*/) const override {
    return foreign::cuda_toolchain(device::cuda::cuda_target(
        target.capability, target.cores, target.shared_bytes, target.cache_bytes));
  }
  [[nodiscard]] std::string disassemble(std::string_view binary,
                                        const Target& /*target*/) const override {
    return codegen::cuda::disassemble(binary);
  }
};

}  // namespace

const Backend& nak_backend() {
  static const Backend& backend = *new NakBackend();
  return backend;
}

}  // namespace frit
