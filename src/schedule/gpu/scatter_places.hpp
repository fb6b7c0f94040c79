#pragma once

#include "ir/kernel.hpp"

namespace frit::schedule::gpu {

/// The places of a scatter, numbered along the dimensions in which its updates can meet.
struct ScatterPlaces {
  ScatterPlaces(const ir::Kernel& scatter, const ir::Buffers& buffers);

  /// The indices in the scatter's buffer of the place with this number.
  [[nodiscard]] ir::Exprs indices_of(const ir::Expr& number) const;

  ir::Expr key;    ///< the number of an update's place
  ir::Expr total;  ///< how many places there are
  /// Whether each point of the outer axes has keys of its own, and a row that no load picks.
  bool has_own_rows = true;

 private:
  ir::Exprs indices_, sizes_;
  std::vector<int> dimensions_;
};

}  // namespace frit::schedule::gpu
