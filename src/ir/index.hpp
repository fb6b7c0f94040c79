#pragma once

#include "ir/expr.hpp"

namespace frit::ir {

/// The normal form of a binary operation on i64 scalars, or null if it has none.
Expr simplify_index(Op op, const Expr& a, const Expr& b);

}  // namespace frit::ir
