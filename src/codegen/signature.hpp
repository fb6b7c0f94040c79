#pragma once

#include <frit/kernel.hpp>
#include <set>

/// Users' own kernels: what their code says about them, and how it is built.
namespace frit::foreign {

/// What is known of a parameter. An empty field is unknown.
struct Parameter {
  std::string declaration;  ///< for messages
  std::optional<bool> is_pointer;
  std::optional<DType> dtype;  ///< of a number, or of what a pointer points to
  bool read_only = false;
  bool any_sign = false;  ///< PTX does not tell signed integers from unsigned ones
  int bytes = 0;
};
using Signature = std::vector<Parameter>;

/// From C or CUDA source, following simple macros and type aliases. Gives nothing if the function
/// is not found, or if its declaration depends on the preprocessor in another way.
std::optional<Signature> source_signature(std::string_view source, const std::string& name);
std::optional<Signature> ptx_signature(std::string_view ptx, const std::string& entry);

/// The symbol of a kernel: its name or, for a C++ function, the mangled one.
std::string choose_entry(std::set<std::string_view> symbols, const std::string& name);
/// The same among the symbols of PTX or a cubin.
std::string find_entry(std::string_view binary, const std::string& name);

}  // namespace frit::foreign
