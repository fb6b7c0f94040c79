#pragma once

#include <unordered_set>

#include "ir/kernel.hpp"

namespace frit::ir {

/// The guard of the ceilings. It bounds the magnitude of each open index by an expression of
/// symbols, which a call evaluates before it launches anything.
class Reach {
 public:
  /// Adds the indices that are open under `ceiling`. For a graph, that is all that are open.
  void add(const Graph& graph);
  void add(const Program& program, int64_t ceiling);

  [[nodiscard]] const Exprs& bounds() const { return bounds_; }

 private:
  void add(const Exprs& roots, int64_t ceiling);
  void add(const Kernel& kernel, const Buffers& buffers, int64_t ceiling);
  /// A bound of `expr` from above, or of its negative.
  Expr bound(const Expr& expr, bool above);
  Expr derive(const Expr& expr, bool above);
  Expr magnitude(const Expr& expr);

  std::array<Bindings, 2> known_;
  std::unordered_set<Expr, ExprHash> listed_;
  Exprs bounds_;
};

/// What a bound may reach under the narrow ceiling. The rest is room for the padding of tiles.
constexpr int64_t narrow_reach = int64_t{1} << 30;

}  // namespace frit::ir
