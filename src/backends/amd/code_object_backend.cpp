#include "backends/amd/code_object_backend.hpp"

#include "backends/amd/compiler.hpp"
#include "backends/amd/dialect.hpp"
#include "codegen/disassembler.hpp"

namespace frit {

passes::LoopPasses CodeObjectBackend::legalization(const Target& target, bool fast_math) const {
  // Without ROCm's device libraries, clang has no accurate functions for these GPUs.
  return passes::to_simple_scalars(target.has_f64, fast_math
                                                       ? passes::NativeExp::always
                                                       : passes::NativeExp::for_narrow_results);
}

std::string CodeObjectBackend::print(const Unit& unit, const Target& target) const {
  return codegen::hip::print(unit.functions, target, unit.fast_math);
}

MachineCode CodeObjectBackend::compile(const Unit& unit, const Target& target) const {
  return {codegen::hip::compile(unit.source, target)};
}

std::string CodeObjectBackend::disassemble(std::string_view binary,
                                           const Target& /*target*/) const {
  return codegen::run_disassembler({codegen::hip::find_llvm_program("llvm-objdump"), "-d"}, binary);
}

}  // namespace frit
