#pragma once

#include "schedule/common/encoded_operand.hpp"
#include "schedule/cpu/tile.hpp"

namespace frit::schedule::cpu {

/// How the skeletons for encoded weights walk the panels of codes.
class PackedCodes {
 public:
  /// A run of the codes of one panel.
  struct Run {
    ir::Expr panel, start, number;
  };

  /// For the context's kernel. `finest_group` is as for EncodedOperand.
  PackedCodes(Context& context, const ir::Expr& column, int finest_group);

  [[nodiscard]] Point point_at(const Run& run, int slot, int vector) const;
  /// The level of a slot, times 2^(code_bits * raised).
  [[nodiscard]] ir::Expr level(const Run& run, int slot, int vector, int raised = 0) const;
  /// For codes in pairs: the two of one, as the i16 halves of an i32.
  [[nodiscard]] ir::Expr pair(const Run& run, int number, int vector) const;
  /// Runs the body on some runs of a panel, and fetches later ones meanwhile.
  void for_runs(const ir::Expr& panel, const ir::Expr& begin, const ir::Expr& end,
                const std::function<void(const Run&)>& body) const;
  /// Fetches the first runs of a panel, which `for_runs` would have to wait for.
  void prefetch_start(const ir::Expr& panel) const;
  /// Copies a row of the left operand to the first of a panel, with zeros to the end of its run.
  void copy_row(const ir::Expr& row_axis, const ir::Expr& row, const Panel& copy) const;

  EncodedOperand operand;
  int64_t width, depth, runs, panels;
  int group;       ///< the codes of a run that share their scale
  int64_t shares;  ///< the tasks that stream the panels of one weight
  Point batch;     ///< of the task

 private:
  [[nodiscard]] ir::Expr word(const Run& run, int index, int vector) const;
  [[nodiscard]] int64_t code_bytes() const;

  Context& context_;
  int bits_;
  bool in_pairs_;
};

}  // namespace frit::schedule::cpu
