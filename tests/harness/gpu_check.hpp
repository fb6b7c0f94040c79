#pragma once

#include "compiler/compile.hpp"
#include "plan/plan.hpp"
#include "tests/backends/cuda/cuda_cases.hpp"

namespace frit::test {

/// Compiles a case for `target` with each of the `options`. At each of its sizes, it must match the
/// reference, give the same bits twice and write nothing past its output.
void check_case(const GpuCase& entry, DType dtype, const std::shared_ptr<device::Device>& gpu,
                const Target& target, const std::vector<CompileRequest>& options);

/// Runs into memory that starts as NaN and is followed by bytes that must not change.
ir::Array execute(plan::Executable& executable, device::Device& gpu,
                  const std::vector<ir::Array>& inputs, const ir::Array& like,
                  const ir::SymbolValues& sizes);

}  // namespace frit::test
