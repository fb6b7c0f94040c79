#pragma once

#include "ir/node.hpp"

namespace frit::test {

/// The symbol that a random graph may have in its shapes, and its range.
constexpr const char* graph_symbol = "n";
constexpr int64_t largest_graph_symbol = 21;

/// A seeded f32 graph of views, reductions, products and windows on odd shapes, with values that
/// are used several times and several outputs. It is well conditioned for inputs in [-1, 1].
ir::Graph random_graph(unsigned seed, bool symbolic);
/// Likewise, of arithmetic on slices, rolls, pads and joins of a few planes, and reductions of
/// them.
ir::Graph random_stencil(unsigned seed, bool symbolic);

}  // namespace frit::test
