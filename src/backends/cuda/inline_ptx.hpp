#pragma once

#include "codegen/c_printer.hpp"

namespace frit::codegen::cuda {

/// Builds one `asm volatile` statement. Add the outputs before the inputs.
class InlinePtx {
 public:
  /// Each of these four adds operands, and returns a placeholder: "%0", or for a list "{%0, %1}".
  std::string output(std::string_view constraint, const std::string& name);
  std::string outputs(std::string_view constraint, const Texts& names);
  std::string input(std::string_view constraint, const std::string& value);
  std::string inputs(std::string_view constraint, const Texts& values);

  /// `code` with a predicate `p` that holds where `condition` does.
  std::string with_predicate(const std::string& condition, std::string_view code);
  /// Writes the statement. With `orders_memory` the compiler moves no access across it.
  void write(CPrinter& printer, std::string_view code, bool orders_memory = true) const;

 private:
  Texts outputs_, inputs_;
};

}  // namespace frit::codegen::cuda
