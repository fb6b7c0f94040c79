#pragma once

#include "problem.hpp"

namespace frit::sim {

/// A step to a neighbouring block: -1, 0 or 1 along each axis.
using Direction = std::array<int, 2>;

/// The cells of one field that each neighbouring block has sent.
using Received = std::map<Direction, Tensor>;

/// Surrounds field number `field` of a block with ghost cells: its neighbours', or else those of
/// the boundaries. The bed is the field after the conserved ones.
Tensor with_ghosts(const Problem& problem, int field, const Tensor& cells,
                   const Received& received);

/// The cells that the neighbour in this direction needs.
Tensor edge_towards(const Tensor& cells, const Direction& direction, int ghosts);

}  // namespace frit::sim
