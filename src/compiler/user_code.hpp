#pragma once

#include "codegen/signature.hpp"
#include "target/target.hpp"

namespace frit::foreign {

/// The C type of each argument of a launch; `pointer` is false for a number.
struct ArgumentType {
  bool pointer = false;
  std::optional<DType> dtype;  ///< none for a null pointer
  friend auto operator<=>(const ArgumentType&, const ArgumentType&) = default;
};
using ArgumentTypes = std::vector<ArgumentType>;

struct Binary {
  std::string bytes;
  std::string entry;
};

/// A user's source or binary.
class Code {
 public:
  Code(std::string_view code, std::string name, const Defines& defines, Target target);

  [[nodiscard]] const std::optional<Signature>& signature() const { return signature_; }
  /// The entry point of C and of OpenCL C says how to pass these arguments; other code ignores
  /// them.
  [[nodiscard]] bool depends_on_arguments() const {
    return target_.family == Family::cpu || target_.family == Family::opencl;
  }
  /// Without `types`, C is only checked. A compiler's complaints are an InputError.
  [[nodiscard]] Binary build(const std::optional<ArgumentTypes>& types) const;

 private:
  std::string name_;
  Target target_;
  bool is_source_ = true;
  std::string text_;
  std::optional<Signature> signature_;
};

}  // namespace frit::foreign
