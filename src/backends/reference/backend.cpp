#include "backends/reference/backend.hpp"

#include "backends/cpu/cpu_device.hpp"
#include "support/error.hpp"

namespace frit {
namespace {

[[noreturn]] void refuse_kernels() {
  refuse("'reference' has no kernels: it interprets the graph");
}

class ReferenceBackend final : public Backend {
 public:
  [[nodiscard]] std::string_view name() const override { return "reference"; }

  [[nodiscard]] std::vector<std::string> list_devices() const override {
    return {open(0, 1)->description()};
  }
  [[nodiscard]] std::shared_ptr<device::Device> open(int /*index*/,
                                                     int /*threads*/) const override {
    // One device serves all callers, whatever threads they ask for.
    static const auto& device = *new std::shared_ptr(
        device::cpu::open_host({.backend = name(), .name = "reference", .interprets = true}));
    return device;
  }
  [[nodiscard]] bool runs_on_host() const override { return true; }

  [[nodiscard]] passes::Pipeline schedule(const Target& /*target*/,
                                          const schedule::Options& /*options*/) const override {
    refuse_kernels();
  }
  [[nodiscard]] std::string print(const Unit& /*unit*/, const Target& /*target*/) const override {
    refuse_kernels();
  }
  [[nodiscard]] MachineCode compile(const Unit& /*unit*/, const Target& /*target*/) const override {
    refuse_kernels();
  }
  [[nodiscard]] std::string disassemble(std::string_view /*binary*/,
                                        const Target& /*target*/) const override {
    refuse_kernels();
  }

  [[nodiscard]] std::unique_ptr<foreign::Toolchain> toolchain(
      const Target& /*target*/, const std::string& kernel) const override {
    refuse("the reference interpreter cannot run the kernel '{}'", kernel);
  }
};

}  // namespace

const Backend& reference_backend() {
  static const Backend& backend = *new ReferenceBackend();
  return backend;
}

}  // namespace frit
