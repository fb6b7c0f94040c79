#pragma once

#include "setup.hpp"

namespace frit::sim {

/// The ghost cells that each neighbouring block has sent.
using Received = std::map<Direction, Fields>;

/// Surrounds a block with ghost cells: its neighbours', or else those of the boundaries. The
/// conserved fields are followed by Stage::fixed. `rate` is the fastest wave of the whole grid, in
/// cells per unit of time.
Fields with_ghosts(const Setup& setup, const Fields& cells, const Received& received,
                   const Tensor& rate);

/// The edge of a block, `ghosts` cells deep, that the neighbour in `direction` needs as ghost
/// cells.
Tensor edge_towards(const Tensor& cells, const Direction& direction, int ghosts);

}  // namespace frit::sim
