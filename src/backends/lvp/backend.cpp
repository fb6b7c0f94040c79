#include "backends/lvp/backend.hpp"

#include "backends/cpu/backend.hpp"
#include "backends/cpu/compiler.hpp"
#include "backends/cpu/cpu_device.hpp"
#include "backends/cpu/targets.hpp"
#include "backends/cpu/toolchain.hpp"
#include "backends/mesa/backend.hpp"
#include "support/error.hpp"
#include "support/parallel.hpp"

namespace frit {
namespace {

/// The target of the back end `cpu` that has the same instructions.
Target with_c_compiler() { return cpu_backend().find_target("x86-64-v3").value(); }

class LvpBackend final : public mesa::MesaBackend {
 public:
  LvpBackend() : MesaBackend(mesa::gallivm) {}

  [[nodiscard]] std::string_view name() const override { return "lvp"; }

  [[nodiscard]] std::vector<Target> targets() const override {
    Target target = with_c_compiler();
    target.backend = name();
    target.name = name();
    target.has_words = false;
    return {target};
  }

  [[nodiscard]] std::vector<std::string> list_devices() const override {
    require_plugin();
    return {open(0, default_threads())->description()};
  }
  /// It opens without Mesa too, since it can run plans.
  [[nodiscard]] std::shared_ptr<device::Device> open(int /*index*/, int threads) const override {
    const Target host = device::cpu::host_target(threads);
    if (host.instruction_set != InstructionSet::x86_64)
      refuse("lvp needs an x86-64 processor with AVX2");
    Target target = targets().at(0);
    target.cores = host.cores;
    target.cache_bytes = host.cache_bytes;
    return device::cpu::open_host(target);
  }
  [[nodiscard]] bool runs_on_host() const override { return true; }

  [[nodiscard]] passes::LoopPasses legalization(const Target& target,
                                                bool /*fast_math*/) const override {
    passes::LoopPasses list = passes::to_simple_scalars(target.has_f64, passes::NativeExp::never);
    list.insert(list.begin(), passes::spread_lanes());
    return list;
  }

  [[nodiscard]] std::unique_ptr<foreign::Toolchain> toolchain(
      const Target& /*target*/, const std::string& /*kernel*/) const override {
    return foreign::c_toolchain(with_c_compiler());
  }
  [[nodiscard]] std::string disassemble(std::string_view binary,
                                        const Target& target) const override {
    return codegen::disassemble_cpu(binary, target);
  }
};

}  // namespace

const Backend& lvp_backend() {
  static const Backend& backend = *new LvpBackend();
  return backend;
}

}  // namespace frit
