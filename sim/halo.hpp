#pragma once

#include "ghosts.hpp"

/// The ghost cells that blocks send each other.
namespace frit::sim {

/// For each neighbour, the edge cells of all of a stage's operands, stacked into one tensor.
using Strips = std::map<Direction, Tensor>;

/// Tensor code that cuts the strips from a block's operands, and gives the neighbours' own for
/// them.
Strips exchange_strips(const Setup& setup, const Network& network, const Fields& operands);
/// Tensor code that takes them apart.
Received unstacked(const Strips& strips);

}  // namespace frit::sim
