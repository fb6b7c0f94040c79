#pragma once

#include <memory>

#include "backends/mesa/plugin/emitter.hpp"
#include "codegen/backend.hpp"

namespace frit::mesa {

/// One of Mesa's compilers, making one module.
class Compiler {
 public:
  virtual ~Compiler() = default;
  /// Writes a legalised function as NIR.
  virtual std::unique_ptr<Shader> translate(const ir::Function& function, bool fast_math) = 0;
  /// Compiles what `translate` gave, as a kernel of the module.
  virtual void add(const ir::Function& function, Shader& shader) = 0;
  virtual MachineCode finish() = 0;
};

std::unique_ptr<Compiler> open_gallivm(const Target& target);  ///< gives an ELF object file
std::unique_ptr<Compiler> open_nak(const Target& target);      ///< gives a cubin
std::unique_ptr<Compiler> open_ir3(const Target& target);      ///< gives an ir3_bundle
std::string disassemble_ir3(std::string_view bundle);

/// gallivm takes every branch and loop for divergent, and every access for a gather. This rewrites
/// what it made of a CPU function, whose loops all lanes leave together, so that LLVM sees plain
/// control flow and vector loads.
void unmask(void* function, void* builder);

}  // namespace frit::mesa
