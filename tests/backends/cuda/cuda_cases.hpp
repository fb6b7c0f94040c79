#pragma once

#include "ir/node.hpp"
#include "ir/traverse.hpp"

/// Programs that reach each GPU skeleton, operand form and tail.
namespace frit::test {

struct GpuCase {
  std::string name;
  /// Builds the program with floats of the first type, and weights rounded to the second.
  std::function<ir::Graph(DType, DType)> build;
  /// Text that the sm_90 source has for 16-bit floats, to show that the intended path is taken.
  std::string marker;
  int launches = 0;  ///< likewise, if not 0
  std::vector<ir::SymbolValues> sizes{{}};
};

const std::vector<GpuCase>& gpu_cases();
const GpuCase& gpu_case(const std::string& name);

ir::Array converted(const ir::Array& array, DType dtype);
/// Seeded, and about 1 in size.
ir::Array random_array(DType dtype, const std::vector<int64_t>& shape, unsigned seed,
                       double scale = 1);

}  // namespace frit::test
