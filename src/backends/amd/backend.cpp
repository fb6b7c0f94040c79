#include "backends/amd/backend.hpp"

#include "backends/amd/amd_device.hpp"
#include "backends/amd/code_object_backend.hpp"
#include "backends/amd/command_list.hpp"
#include "backends/amd/compiler.hpp"
#include "backends/amd/targets.hpp"
#include "backends/amd/toolchain.hpp"

namespace frit {
namespace {

class AmdBackend final : public CodeObjectBackend {
 public:
  [[nodiscard]] std::string_view name() const override { return "amd"; }

  [[nodiscard]] std::vector<Target> targets() const override {
    using device::amd::amd_target;
    return {amd_target("gfx90a", 104), amd_target("gfx942", 304), amd_target("gfx950", 256),
            amd_target("gfx1100", 96), amd_target("gfx1101", 60), amd_target("gfx1102", 32),
            amd_target("gfx1103", 12), amd_target("gfx1150", 16), amd_target("gfx1151", 40),
            amd_target("gfx1200", 32), amd_target("gfx1201", 64)};
  }

  [[nodiscard]] std::vector<std::string> list_devices() const override {
    return device::amd::list_gpus();
  }
  void require_usable(int index) const override { device::amd::require_usable_gpu(index); }
  [[nodiscard]] std::shared_ptr<device::Device> open(int index, int /*threads*/) const override {
    return device::amd::open_gpu(index);
  }

  [[nodiscard]] std::unique_ptr<foreign::Toolchain> toolchain(
      const Target& target, const std::string& /*kernel*/) const override {
    return foreign::code_object_toolchain(target, codegen::hip::compile_users);
  }

  [[nodiscard]] std::string list_packets(const std::vector<std::string>& binaries,
                                         const std::vector<device::Launch>& launches,
                                         const std::vector<std::int64_t>& slots,
                                         const Target& target) const override {
    if (!device::amd::has_packets(target)) return {};
    return "\n; The plan's indirect buffer, with made-up addresses\n" +
           device::amd::list_packets(binaries, launches, slots, target);
  }
};

}  // namespace

const Backend& amd_backend() {
  static const Backend& backend = *new AmdBackend();
  return backend;
}

}  // namespace frit
