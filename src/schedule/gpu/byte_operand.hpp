#pragma once

#include "ir/kernel.hpp"
#include "target/target.hpp"

namespace frit::schedule::gpu {

constexpr int dot_bytes = 4;  ///< of each operand of Intrinsic::dot

/// An operand of a contraction, as the 8-bit numbers that it widens.
struct ByteOperand {
  ir::Expr element;  ///< holds the bits, as `type` or as any other type of one byte
  DType type;        ///< i8, u8 or an 8-bit float

  /// The operand that `bits` stand for in the place of `element`.
  [[nodiscard]] ir::Expr widened(const ir::Expr& bits) const;
};

/// Nothing unless every value of the operand, which is i32 or f32, is of one 8-bit type.
std::optional<ByteOperand> as_bytes(const ir::Expr& operand, const ir::Buffers& buffers);

/// What tensor cores load of an operand: its bytes if the kernel's operand type has 8 bits.
ir::Expr matrix_element(const ir::Expr& operand, const ir::LocalKernel& local);
/// The types of a contraction's left and right operand, as the attributes of an intrinsic.
std::vector<int64_t> operand_types(const ir::LocalKernel& local);

/// Whether a contraction sums bytes with signs that the target's Intrinsic::dot takes.
bool suits_dots(const ir::Kernel& kernel, const Target& target);

}  // namespace frit::schedule::gpu
