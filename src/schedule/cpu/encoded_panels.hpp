#pragma once

#include "schedule/common/encoded_operand.hpp"
#include "schedule/cpu/tile.hpp"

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
  /// A run of the codes of one panel.
  struct Run {
    ir::Expr panel, start, number;
  };

  [[nodiscard]] Point point_at(const Run& run, int slot, int vector) const;
  /// The level of a slot, times 2^(code_bits * raised).
  [[nodiscard]] ir::Expr level(const Run& run, int slot, int vector, int raised = 0) const;
  void for_runs(const ir::Expr& panel, const ir::Expr& begin, const ir::Expr& end,
                const std::function<void(const Run&)>& body);
  void copy_rows();
  void multiply_panel(const ir::Expr& panel, int height);
  void multiply_group(const Run& run, int first, int height, const ir::Exprs& totals);

  Context& context_;
  Builder& builder_;
  ir::Exprs batch_axes_;
  ir::Expr row_, column_, rows_;
  ContractionSchedule schedule_;
  EncodedOperand operand_;
  int vectors_;
  int64_t width_, depth_, runs_, panels_;
  int group_;
  int most_rows_;  ///< that stream
  int64_t shares_;
  Point batch_;
  Panel left_, left_sums_, sums_;
};

}  // namespace frit::schedule::cpu
