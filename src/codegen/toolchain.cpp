#include "codegen/toolchain.hpp"

#include "support/elf.hpp"

namespace frit::foreign {

bool Toolchain::is_binary(std::string_view code, const std::string& /*name*/) const {
  const auto has = [&](std::string_view word) { return code.find(word) != std::string_view::npos; };
  return ElfFile::is_one(code) || (has(".version ") && has(".entry "));
}

}  // namespace frit::foreign
