#pragma once

#include "codegen/c_printer.hpp"
#include "target/target.hpp"

namespace frit::codegen {

/// Whether one instruction loads or stores that many adjacent elements under a mask.
bool has_masked_access(const Target& target, DType dtype, int lanes);
/// The lengths of the vectors that one instruction converts between f16 and f32.
std::vector<int> f16_conversion_lanes(const Target& target);

/// The types and small functions that C for a CPU is written with. Each method returns a name, and
/// defines it on first use. A vector of bool is a vector of i32 that are 0 or -1; f16 and bf16 are
/// bits.
class CpuHelpers : public CPrinter {
 protected:
  explicit CpuHelpers(const Target& target) : target_(target) {}

  std::string type(DType dtype, int lanes) override;
  /// The type of elements in memory, where a bool is a byte.
  std::string stored_type(DType dtype, int lanes);
  std::string splat(DType dtype, int lanes);
  std::string select(DType dtype, int lanes);
  std::string fma(DType dtype, int lanes);
  /// Gives a > b ? a : b, or the same with <. It gives b if either is NaN.
  std::string pick(ir::Op op, DType dtype, int lanes);
  /// Applies a function of the C library lane by lane.
  std::string library(ir::Op op, DType dtype, int lanes);
  /// Converts between f16 and f32, in a vector that has one of the f16_conversion_lanes.
  std::string convert_f16(DType from, DType to, int lanes);
  /// These two move adjacent elements under a mask, where the target has_masked_access.
  std::string masked_load(DType dtype, int lanes);
  std::string masked_store(DType dtype, int lanes);
  /// These two move the words of Intrinsic::load_words and store_words.
  std::string load_words(int lanes);
  std::string store_words(int lanes);
  /// The even or the odd bytes of words, as i16.
  std::string alternate_bytes(DType dtype, bool are_odd, int lanes);
  /// Takes the operands of Intrinsic::dot.
  std::string dot(DType left, DType right, int lanes);
  /// On matrices that are arrays of 16 by 16 words, as AMX's tiles are.
  std::string copy_matrix();
  std::string multiply_matrices(DType left, DType right);

 private:
  std::string helper(const std::string& name, const std::string& result,
                     const std::string& parameters, const std::string& body);

  const Target& target_;
};

}  // namespace frit::codegen
