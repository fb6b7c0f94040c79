#pragma once

#include "ir/construct.hpp"

/// A number that a user gives an operation outside jit is a constant with a mark, which is an `id`
/// of 1. Operators see its value as they do any constant's. Evaluation then makes an argument of
/// it.
namespace frit::ops {

inline ir::Expr as_users_number(const ir::Expr& constant) {
  ir::ExprNode node = *constant;
  node.id = 1;
  return ir::make_node(std::move(node));
}

inline bool is_users_number(const ir::Expr& expr) {
  return expr->op == ir::Op::constant && expr->id == 1;
}

}  // namespace frit::ops
