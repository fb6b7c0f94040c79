#pragma once

#include "codegen/signature.hpp"

namespace frit::foreign {

/// The symbol of the kernel `name` in PTX or a cubin, which for C++ is a mangled one.
std::string find_entry(std::string_view binary, const std::string& name);
/// The parameters of the kernel with that symbol, or nothing if the PTX lacks it.
std::optional<Signature> ptx_signature(std::string_view ptx, const std::string& entry);

}  // namespace frit::foreign
