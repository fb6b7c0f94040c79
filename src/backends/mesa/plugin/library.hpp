#pragma once

#include <string>

#include "backends/mesa/plugin/layout.hpp"
#include "support/error.hpp"

namespace frit::mesa {

/// Loads Mesa from its folder, with gallivm and LLVM if asked. Refuses any other version.
void load_libraries(const std::string& folder, bool with_llvm);

void* symbol(const char* name);

/// Calls a C function of Mesa or LLVM. The arguments must have the types that it declares.
template <class Result = void*, class... Arguments>
Result call(const char* name, Arguments... arguments) {
  return reinterpret_cast<Result (*)(Arguments...)>(symbol(name))(arguments...);
}

}  // namespace frit::mesa
