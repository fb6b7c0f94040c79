#pragma once

#include "ir/expr.hpp"

/// Expression nodes exactly as given, for the simplifier and the Loop builder.
namespace frit::ir {

/// Fills in the dependencies, the digest and, unless it is a leaf, the bounds.
Expr make_node(ExprNode node);
Expr make_operation(Op op, DType dtype, Exprs args);

/// Whether an i64 expression is so far from overflow that the rules of whole numbers hold.
bool is_bounded(const Expr& expr);

}  // namespace frit::ir
