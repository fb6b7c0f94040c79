#pragma once

#include "ir/traverse.hpp"

namespace frit::ir {

/// Inclusive bounds that are expressions, for a program to evaluate.
struct Extremes {
  Expr least, most;
};

/// Bounds of an index while `axes`, taken as one, run over the row-major positions in `positions`.
/// They are exact for sums, minima and maxima of distinct axes. A part that follows no such rule,
/// as a load at one of the axes does, gives its constant bounds.
Extremes extremes_of(const Expr& index, const Exprs& axes, const Extremes& positions);
/// The same over all positions of the axes.
Extremes extremes_of(const Expr& index, const Exprs& axes);

}  // namespace frit::ir
