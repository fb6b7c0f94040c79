#pragma once

#include "setup.hpp"

namespace frit::sim {

/// The depth of water that has come in and gone out at each cell along the open sides. It is kept
/// by cell, so that its sums have the same bits however the grid is cut up.
class Ledger {
 public:
  Ledger(const Setup& setup, Network& network);

  /// The accounts of this block, on the device: the totals, and what rounding took from them.
  /// `saved` is from `read`, or empty. A block on no open side has none.
  [[nodiscard]] Fields open(std::vector<double> saved) const;
  /// Tensor code that adds a step to the accounts. It takes Step::Result::crossed of each stage.
  [[nodiscard]] Fields add(const Fields& accounts, const std::vector<Fields>& crossed) const;
  /// The accounts of all processes.
  [[nodiscard]] std::vector<double> read(const Fields& accounts) const;
  /// The sums of the depths that came in and that went out.
  [[nodiscard]] std::array<double, 2> totals(const Fields& accounts) const;

 private:
  struct Edge {
    int plane, axis, end;
  };

  const Setup& setup_;
  Network& network_;
  std::vector<Edge> edges_;           ///< of this block, on open sides
  std::vector<std::int64_t> places_;  ///< of their cells, among those of all open sides
  std::int64_t length_ = 0;           ///< of all open sides
};

}  // namespace frit::sim
