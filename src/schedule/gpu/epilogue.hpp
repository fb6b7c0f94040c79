#pragma once

#include "schedule/gpu/block.hpp"

namespace frit::schedule::gpu {

/// Runs the stores of a contraction or of attention on parts of one matrix of results.
class Epilogue {
 public:
  /// `batch` binds the batch axes.
  Epilogue(Block& block, const ir::LocalKernel& local, ir::ContractionAxes axes, Point batch);

  /// `lanes` adjacent results, starting at column `vector * lanes`. They may lie past the end.
  struct Place {
    ir::Expr row;
    ir::Expr vector;
    int lanes = 1;
    ir::Expr valid = ir::truth(true);
  };

  void preload(const Place& place, Loads which = Loads::all) const;
  /// The same, but for the loads that all rows share.
  void preload_own(const Place& place, Loads which = Loads::all) const;
  void prefetch(const Place& place) const;
  void store(const Place& place, const ir::Expr& results) const {
    store(place, ir::Exprs{results});
  }
  /// With a vector of results for each product of the kernel.
  void store(const Place& place, const ir::Exprs& results) const;
  /// The registers that the loads of one result hold: those that all rows share, or the others.
  [[nodiscard]] double registers_per_result(bool shared) const;

 private:
  /// The points of a place: one, or one per lane if a vector could straddle the end of the last
  /// axis.
  [[nodiscard]] std::vector<Point> points_of(const Place& place, bool in_row = true) const;

  Block& block_;
  const ir::Buffers& buffers_;
  ir::Kernel kernel_;  ///< flattened
  ir::ContractionAxes axes_;
  Point batch_;
  ir::Exprs results_;
  std::vector<ir::Store> stores_;
  ir::Exprs expressions_;
  /// The loads that all rows share, by the values that stand for them in `stores_`. They are read
  /// whether or not a row exists, so that one load serves several.
  std::vector<std::pair<ir::Expr, ir::Expr>> shared_;
};

}  // namespace frit::schedule::gpu
