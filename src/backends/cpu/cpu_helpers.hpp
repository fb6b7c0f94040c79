#pragma once

#include "codegen/c_printer.hpp"
#include "target/target.hpp"

namespace frit::codegen {

/// The types and small functions that C for a CPU is written with. Each method defines what it
/// names on first use. A vector of bool is a vector of i32 that are 0 or -1; f16 and bf16 are bits.
class CpuHelpers : public CPrinter {
 protected:
  explicit CpuHelpers(const Target& target) : target_(target) {}

  std::string type(DType dtype, int lanes) override;
  /// The type of elements in memory, where a bool is a byte.
  std::string stored_type(DType dtype, int lanes);
  std::string splat(DType dtype, int lanes);
  std::string select(DType dtype, int lanes);
  std::string fma(DType dtype, int lanes);
  /// a > b ? a : b, or the same with <. It gives b if either is NaN.
  std::string pick(ir::Op op, DType dtype, int lanes);
  /// A function of the C library, lane by lane.
  std::string library(ir::Op op, DType dtype, int lanes);
  /// Between f32 and a 16-bit float, or from a float to an integer.
  std::string convert(DType from, DType to, int lanes);
  /// Masked accesses to adjacent elements of a stored type, or with `index` to scattered ones.
  std::string masked_load(DType dtype, int lanes, std::optional<DType> index);
  std::string masked_store(DType dtype, int lanes, std::optional<DType> index);

 private:
  std::string helper(const std::string& name, const std::string& result,
                     const std::string& parameters, const std::string& body);
  /// The bits of an x86 vector that has instructions for this type, else 0.
  [[nodiscard]] int x86_bits(DType dtype, int lanes) const;
  std::string half_conversion(DType from, DType to, int lanes);

  const Target& target_;
};

}  // namespace frit::codegen
