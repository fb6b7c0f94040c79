#include "backends/opencl/toolchain.hpp"

#include "backends/opencl/opencl_format.hpp"

namespace frit::foreign {
namespace {

std::string opencl_entry(const std::string& name, const ArgumentTypes& types) {
  opencl_format::Entry entry{name};
  for (const auto& [pointer, dtype] : types) {
    entry.parameters.push_back(
        {pointer ? opencl_format::Kind::tensor : opencl_format::Kind::number,
         pointer ? 0 : static_cast<std::int64_t>(size_of(dtype.value_or(i64)))});
  }
  return to_string(entry);
}

class OpenclToolchain final : public Toolchain {
 public:
  [[nodiscard]] bool is_binary(std::string_view code, const std::string& /*name*/) const override {
    return opencl_format::is_binary(code);
  }

  /// The entry tells the device how to pass each argument.
  [[nodiscard]] bool depends_on_arguments() const override { return true; }

  [[nodiscard]] Binary build(const UserKernel& kernel,
                             const std::optional<ArgumentTypes>& types) const override {
    return {opencl_format::users_module(kernel.code, ""),
            types ? opencl_entry(kernel.name, *types) : kernel.name};
  }
};

}  // namespace

std::unique_ptr<Toolchain> opencl_toolchain() { return std::make_unique<OpenclToolchain>(); }

}  // namespace frit::foreign
