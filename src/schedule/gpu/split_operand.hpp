#pragma once

#include <map>

#include "ir/kernel.hpp"

/// An f32 operand of tensor cores is the sum of three bf16 parts, each in a buffer of its own. Of
/// the nine products of parts, the three smallest are below the rounding of f32 and are left out.
namespace frit::schedule::gpu {

constexpr int split_parts = 3;
/// What a part is worth beside the one before it. Each is stored scaled up, so that the parts of a
/// tiny number do not underflow.
constexpr double part_ratio = 0x1p-7;

/// The loads of the parts of an operand that Splitter made, the largest first.
ir::Exprs parts_of(const ir::Expr& operand);

/// Splits the operands of a program's contractions, in the order of its kernels.
class Splitter {
 public:
  /// `earlier` are the kernels before the contraction in hand.
  Splitter(ir::Program& program, std::vector<ir::Kernel>& earlier)
      : program_(program), earlier_(earlier) {}

  /// For a load of f32 that takes much of its buffer in `elements` reads, the same load from a
  /// buffer of bf16 with its dimensions in that order. Any other operand is returned as it is.
  ir::Expr mirrored(const ir::Expr& operand, int64_t elements);
  /// The sum of the parts, for a load from a mirror or from a copy that one of `earlier` stores.
  /// The kernels that compute a mirror's elements store its parts too, if they can.
  ir::Expr split(const ir::Expr& load);
  /// Must be told of each kernel that joins `earlier`, since it may change what was split.
  void note(const ir::Kernel& kernel);

 private:
  using Parts = std::array<int, split_parts>;
  void fill_mirror(int source, const Parts& parts);

  ir::Program& program_;
  std::vector<ir::Kernel>& earlier_;
  std::map<int, int> mirrors_;  ///< by the buffer that they mirror
  std::map<int, Parts> parts_;  ///< by the first of them
};

}  // namespace frit::schedule::gpu
