#pragma once

#include "compiler/compile.hpp"
#include "device/device.hpp"
#include "ir/traverse.hpp"

/// Contractions of 8-bit operands whose results are exact, in each form that a GPU treats apart.
namespace frit::test {

struct ByteCase {
  std::string name;
  /// Builds the program for the types of a left and a right operand.
  std::function<ir::Graph(DType, DType)> build;
  /// The launches on sm_90 for u8 by i8, of which one uses tensor cores; 0 if none should.
  int launches = 0;
  std::vector<ir::SymbolValues> sizes{{}};
};

const std::vector<ByteCase>& byte_cases();
const ByteCase& byte_case(const std::string& name);

/// Compares the plan for each of the `options` with `reference`, bit for bit: on random operands,
/// and for integers on the largest ones too.
void check_exactly(const ByteCase& entry, DType left, DType right,
                   const std::shared_ptr<device::Device>& gpu, const Target& target,
                   const std::vector<CompileRequest>& options = {{}});

}  // namespace frit::test
