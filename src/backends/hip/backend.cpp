#include "backends/hip/backend.hpp"

#include "backends/amd/code_object_backend.hpp"
#include "backends/amd/toolchain.hpp"
#include "backends/amd/topology.hpp"
#include "backends/hip/hip_device.hpp"
#include "backends/hip/hiprtc.hpp"

namespace frit {
namespace {

class HipBackend final : public CodeObjectBackend {
 public:
  [[nodiscard]] std::string_view name() const override { return "hip"; }

  [[nodiscard]] std::vector<std::string> list_devices() const override {
    return device::hip::list_gpus();
  }
  /// It opens all the same, since HIP may number the GPUs in another way.
  void require_usable(int index) const override {
    device::amd::require_sound_kernel(device::amd::read_topology().at(index));
  }
  [[nodiscard]] std::shared_ptr<device::Device> open(int index, int /*threads*/) const override {
    return device::hip::open_gpu(index);
  }

  [[nodiscard]] std::unique_ptr<foreign::Toolchain> toolchain(
      const Target& target, const std::string& /*kernel*/) const override {
    return foreign::code_object_toolchain(target, codegen::hip::compile_with_hiprtc);
  }
};

}  // namespace

const Backend& hip_backend() {
  static const Backend& backend = *new HipBackend();
  return backend;
}

}  // namespace frit
