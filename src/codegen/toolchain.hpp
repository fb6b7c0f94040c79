#pragma once

#include "codegen/signature.hpp"

namespace frit::foreign {

/// The C type of one argument of a launch.
struct ArgumentType {
  bool pointer = false;        ///< false for a number
  std::optional<DType> dtype;  ///< of the number or of the elements; none for a null pointer
  friend auto operator<=>(const ArgumentType&, const ArgumentType&) = default;
};
using ArgumentTypes = std::vector<ArgumentType>;

/// A user's kernel, ready for a device.
struct Binary {
  std::string bytes;  ///< for Device::load
  std::string entry;  ///< for device::Launch::function
};

/// A user's kernel as it was given.
struct UserKernel {
  std::string name;
  std::string code;  ///< source that starts with the caller's macros, or else a binary
  bool is_source = true;
};

/// How one back end turns users' kernels into modules for one target.
class Toolchain {
 public:
  virtual ~Toolchain() = default;
  /// Whether the code of the kernel `name` is compiled already. By default an ELF file and PTX are.
  [[nodiscard]] virtual bool is_binary(std::string_view code, const std::string& name) const;
  /// The parameters of a kernel that is compiled already, if its code tells them.
  [[nodiscard]] virtual std::optional<Signature> binary_signature(
      const UserKernel& /*kernel*/) const {
    return std::nullopt;
  }
  /// Whether the result of `build` depends on the types of the arguments.
  [[nodiscard]] virtual bool depends_on_arguments() const { return false; }
  /// If the result depends on `types` and there are none, the code is only checked.
  [[nodiscard]] virtual Binary build(const UserKernel& kernel,
                                     const std::optional<ArgumentTypes>& types) const = 0;
};

}  // namespace frit::foreign
