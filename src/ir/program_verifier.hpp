#pragma once

#include "ir/kernel.hpp"

namespace frit::ir {

/// Does what verify(const Program&) does, for a program that is checked after each of many passes.
/// Most passes leave most kernels alone, so it remembers what it found in each kernel's expressions
/// and walks only new ones. Every rule is still checked for every kernel.
class ProgramVerifier {
 public:
  void verify(const Program& program);

 private:
  /// The axes and the loads in a kernel's expressions.
  const Exprs& axes_and_loads(const Kernel& kernel);

  std::unordered_map<Digest, Exprs, DigestHash> found_;  ///< by the digest of the expressions
};

}  // namespace frit::ir
