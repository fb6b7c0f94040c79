#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace frit::codegen {

/// Runs `command FILE` on a file that holds `binary`, and returns what it prints.
std::string run_disassembler(std::vector<std::string> command, std::string_view binary);

}  // namespace frit::codegen
