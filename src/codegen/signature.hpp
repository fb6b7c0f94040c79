#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "support/dtype.hpp"

/// Users' own kernels: what their code says about them, and how it is built.
namespace frit::foreign {

/// What is known of a parameter. An empty field is unknown.
struct Parameter {
  std::string declaration;  ///< as the source has it, for messages
  std::optional<bool> is_pointer;
  std::optional<DType> dtype;  ///< of a number, or of what a pointer points to
  bool read_only = false;
  bool any_sign = false;  ///< PTX does not tell signed integers from unsigned ones
  int bytes = 0;
};
using Signature = std::vector<Parameter>;

/// The parameters of a function in C or CUDA source, following simple macros and type aliases.
/// Gives nothing if the function is not found, or if its declaration depends on the preprocessor in
/// another way.
std::optional<Signature> source_signature(std::string_view source, const std::string& name);

/// Which of a binary's symbols is the kernel `name`: that name or, for C++, the mangled one.
std::string choose_entry(std::set<std::string_view> symbols, const std::string& name);

}  // namespace frit::foreign
