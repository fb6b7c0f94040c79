#pragma once

#include "codegen/backend.hpp"

namespace frit {

/// The stages that make code objects for AMD GPUs. The back ends `amd` and `hip` share them.
class CodeObjectBackend : public Backend {
 public:
  [[nodiscard]] passes::LoopPasses legalization(const Target& target,
                                                bool fast_math) const override;
  [[nodiscard]] std::string print(const Unit& unit, const Target& target) const override;
  [[nodiscard]] MachineCode compile(const Unit& unit, const Target& target) const override;
  [[nodiscard]] std::string disassemble(std::string_view binary,
                                        const Target& target) const override;
};

}  // namespace frit
