#include "tools/disassemble.hpp"

#include "support/error.hpp"

namespace frit::tools {

std::string disassemble(std::string_view, const Target&) { refuse("no disassembler"); }

}  // namespace frit::tools
