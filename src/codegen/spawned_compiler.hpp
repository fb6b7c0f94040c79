#pragma once

#include <vector>

#include "target/target.hpp"

namespace frit::codegen {

/// Runs `command FILE -o OUTPUT libraries...` on the source and returns the output, through the
/// cache. `file_name` is what the compiler's messages call the source.
std::string spawn_compiler(std::vector<std::string> command, const char* file_name,
                           const std::string& source, const Target& target,
                           const std::vector<std::string>& libraries = {});

}  // namespace frit::codegen
