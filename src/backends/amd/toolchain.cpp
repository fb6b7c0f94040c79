#include "backends/amd/toolchain.hpp"

#include "backends/amd/code_object.hpp"

namespace frit::foreign {
namespace {

class CodeObjectToolchain final : public Toolchain {
 public:
  CodeObjectToolchain(Target target, HipCompiler compiler)
      : target_(std::move(target)), compiler_(compiler) {}

  [[nodiscard]] Binary build(const UserKernel& kernel,
                             const std::optional<ArgumentTypes>& /*types*/) const override {
    std::string bytes = kernel.is_source ? compiler_(kernel.code, target_) : kernel.code;
    const device::amd::CodeObject code(bytes, target_.name);
    std::set<std::string_view> symbols;
    for (const device::amd::KernelInfo& each : code.kernels) symbols.insert(each.name);
    return {std::move(bytes), choose_entry(symbols, kernel.name)};
  }

 private:
  Target target_;
  HipCompiler compiler_;
};

}  // namespace

std::unique_ptr<Toolchain> code_object_toolchain(const Target& target, HipCompiler compiler) {
  return std::make_unique<CodeObjectToolchain>(target, compiler);
}

}  // namespace frit::foreign
