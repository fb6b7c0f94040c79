#pragma once

#include "schedule/cpu/packed_codes.hpp"

namespace frit::schedule::cpu {

/// The right operand of a contraction with encoded weights. A few rows are multiplied by the codes
/// as they stream through registers. For more, the contraction skeleton has a block of a panel
/// decoded to scratch memory, where its tiles read it.
class EncodedPanels {
 public:
  /// `row` is the constant 0 if there are no rows.
  EncodedPanels(Context& context, ir::Exprs batch, ir::Expr row, ir::Expr column);

  /// Whether the rows are so few that `stream` does all the work.
  [[nodiscard]] ir::Expr streams() const;
  [[nodiscard]] ir::Expr stream_tasks() const;
  void stream(const ir::Expr& task);

  /// Decodes up to `size` positions from `begin` on. They are the rows of the result.
  Panel decode(const ir::Bindings& batch, const ir::Expr& panel, const ir::Expr& begin,
               int64_t size);

 private:
  using Run = PackedCodes::Run;

  void copy_rows();
  void multiply_panel(const ir::Expr& panel, int height);
  void multiply_group(const Run& run, int first, int height, const ir::Exprs& totals);

  Context& context_;
  Builder& builder_;
  ir::Exprs batch_axes_;
  ir::Expr row_, column_, rows_;
  ContractionSchedule schedule_;
  PackedCodes codes_;
  const EncodedOperand& operand_;
  int vectors_;
  int most_rows_;  ///< that stream
  Panel left_, left_sums_, sums_;
};

}  // namespace frit::schedule::cpu
