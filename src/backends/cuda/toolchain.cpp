#include "backends/cuda/toolchain.hpp"

#include "backends/cuda/compiler.hpp"
#include "backends/cuda/symbols.hpp"
#include "support/elf.hpp"

namespace frit::foreign {
namespace {

class CudaToolchain final : public Toolchain {
 public:
  explicit CudaToolchain(Target target) : target_(std::move(target)) {}

  [[nodiscard]] std::optional<Signature> binary_signature(const UserKernel& kernel) const override {
    if (ElfFile::is_one(kernel.code)) return std::nullopt;
    return ptx_signature(kernel.code, find_entry(kernel.code, kernel.name));
  }

  [[nodiscard]] Binary build(const UserKernel& kernel,
                             const std::optional<ArgumentTypes>& /*types*/) const override {
    Binary binary{kernel.is_source ? codegen::cuda::compile_users(kernel.code, target_)
                                   : kernel.code};
    binary.entry = find_entry(binary.bytes, kernel.name);
    return binary;
  }

 private:
  Target target_;
};

}  // namespace

std::unique_ptr<Toolchain> cuda_toolchain(const Target& target) {
  return std::make_unique<CudaToolchain>(target);
}

}  // namespace frit::foreign
