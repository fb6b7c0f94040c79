#include "backends/cpu/backend.hpp"

#include <deque>

#include "backends/cpu/compiler.hpp"
#include "backends/cpu/cpu_device.hpp"
#include "backends/cpu/dialect.hpp"
#include "backends/cpu/targets.hpp"
#include "backends/cpu/toolchain.hpp"
#include "backends/cpu/x86/emitter.hpp"
#include "support/parallel.hpp"

namespace frit {
namespace {

class CpuBackend final : public Backend {
 public:
  [[nodiscard]] std::string_view name() const override { return "cpu"; }

  [[nodiscard]] std::vector<Target> targets() const override { return device::cpu::cpu_targets(); }
  [[nodiscard]] bool also_runs(const Target& processor, std::string_view compiled) const override {
    return device::cpu::has_all_of(processor, compiled);
  }
  [[nodiscard]] Target without_dots(const Target& processor) const override {
    return device::cpu::without_dots(processor);
  }

  [[nodiscard]] std::vector<std::string> list_devices() const override {
    return {open(0, default_threads())->description()};
  }
  [[nodiscard]] std::shared_ptr<device::Device> open(int /*index*/, int threads) const override {
    return device::cpu::open_host(device::cpu::host_target(threads));
  }
  [[nodiscard]] bool runs_on_host() const override { return true; }

  [[nodiscard]] passes::LoopPasses legalization(const Target& target,
                                                bool /*fast_math*/) const override {
    if constexpr (x86::has_emitter) {
      if (target.has_emitter) return x86::legalization(target);
    }
    return codegen::cpu_legalization(target);
  }
  [[nodiscard]] std::string print(const Unit& unit, const Target& target) const override {
    if (!target.has_emitter) return codegen::print_cpu(unit.functions, target, unit.fast_math);
    // C can spell less than the emitter.
    std::deque<ir::Function> copies;
    std::vector<const ir::Function*> functions;
    for (const ir::Function* function : unit.functions) {
      functions.push_back(&copies.emplace_back(*function));
      for (const passes::LoopPass& pass : codegen::cpu_legalization(target))
        pass.run(copies.back());
    }
    return codegen::print_cpu(functions, target, unit.fast_math);
  }
  [[nodiscard]] bool compiles_source() const override { return false; }
  [[nodiscard]] MachineCode compile(const Unit& unit, const Target& target) const override {
    if constexpr (x86::has_emitter) {
      if (target.has_emitter) return {x86::emit(unit.functions, target, unit.fast_math)};
    }
    return {codegen::build_cpu(print(unit, target), target, unit.fast_math)};
  }

  [[nodiscard]] std::unique_ptr<foreign::Toolchain> toolchain(
      const Target& target, const std::string& /*kernel*/) const override {
    return foreign::c_toolchain(target);
  }
  [[nodiscard]] std::string disassemble(std::string_view binary,
                                        const Target& target) const override {
    return codegen::disassemble_cpu(binary, target);
  }
};

}  // namespace

const Backend& cpu_backend() {
  static const Backend& backend = *new CpuBackend();
  return backend;
}

}  // namespace frit
