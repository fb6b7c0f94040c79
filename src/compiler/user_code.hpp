#pragma once

#include <map>
#include <memory>

#include "codegen/toolchain.hpp"
#include "target/target.hpp"

namespace frit::foreign {

/// A user's kernel, as source or as a binary, with the toolchain that builds it for a target.
class Code {
 public:
  /// `defines` are macros for source, by name. Refuses code that the target cannot take.
  Code(std::string_view code, std::string name, const std::map<std::string, std::string>& defines,
       const Target& target);

  /// The kernel's parameters, where the code tells them.
  [[nodiscard]] const std::optional<Signature>& signature() const { return signature_; }
  /// Whether each list of argument types needs a build of its own.
  [[nodiscard]] bool depends_on_arguments() const { return toolchain_->depends_on_arguments(); }
  /// If the result depends on `types` and there are none, the code is only checked. A compiler's
  /// complaints are an InputError.
  [[nodiscard]] Binary build(const std::optional<ArgumentTypes>& types) const;

 private:
  UserKernel kernel_;
  std::unique_ptr<Toolchain> toolchain_;
  std::optional<Signature> signature_;
};

}  // namespace frit::foreign
