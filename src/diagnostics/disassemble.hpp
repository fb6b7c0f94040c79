#pragma once

#include "target/target.hpp"

namespace frit::diagnostics {

/// Runs the target's disassembler, and refuses if that is not installed.
std::string disassemble(std::string_view binary, const Target& target);

}  // namespace frit::diagnostics
