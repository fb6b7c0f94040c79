#pragma once

#include "schedule/cpu/tile.hpp"

namespace frit::schedule::cpu {

/// Fills rows of scratch memory with the left operand of the context's kernel, as bytes or bf16. A
/// segment is a run along its last inner axis, whose extents must be known.
class RowCopier {
 public:
  RowCopier(Context& context, DType dtype);

  [[nodiscard]] int64_t segments() const { return segments_; }
  [[nodiscard]] bool moves_words() const { return static_cast<bool>(source_); }
  /// It may write up to a vector past the end of the row.
  void copy(const Panel& row, const ir::Bindings& bindings);

 private:
  /// Sets `source_` if each segment is either adjacent elements of a buffer, or all one number.
  void find_source();
  void copy_words(int memory, const ir::Expr& start, const ir::Bindings& at);
  void copy_elements(int memory, const ir::Expr& start, ir::Bindings at);

  Context& context_;
  DType dtype_;
  int64_t terms_;  ///< in a word
  ir::Expr element_;
  ir::Exprs inner_;
  int64_t length_ = 1, segments_ = 1;
  ir::Expr source_, padding_;
  int lanes_ = 1;  ///< of the vectors of words that are moved
};

}  // namespace frit::schedule::cpu
