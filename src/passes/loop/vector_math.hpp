#pragma once

#include "ir/expr.hpp"

namespace frit::passes {

/// Replaces an f32 exp, log, tanh, erf, sin or cos by arithmetic that vectorises.
ir::Expr expand_math(const ir::Expr& expr);
/// Replaces each f32 1 + exp(x) within `root` by less arithmetic that gives the same bits.
ir::Expr expand_logistics(const ir::Expr& root);

}  // namespace frit::passes
