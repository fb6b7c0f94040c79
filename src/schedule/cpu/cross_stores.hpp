#pragma once

#include "schedule/cpu/context.hpp"

/// Stores of vectors whose lanes lie far apart, while the vectors lie side by side.
namespace frit::schedule::cpu {

/// The first lanes of all vectors, then their second lanes, and so on.
ir::Exprs interleaved(Builder& builder, ir::Exprs vectors);

/// Whether the stores of the context's kernel are plain, step far along the vectors' axis, and step
/// by one element across it, at least at first.
bool stores_across(const Context& context, const ir::Expr& along, const ir::Expr& across);
/// The test that the stores of these points lie side by side.
ir::Expr are_adjacent(const Context& context, const std::vector<Point>& points);
/// Runs the stores at two or more such points, which have one mask, after transposing them in
/// registers.
void store_across(Context& context, const std::vector<Point>& points);

}  // namespace frit::schedule::cpu
