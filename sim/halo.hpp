#pragma once

#include "ghosts.hpp"

/// The ghost cells that blocks send each other.
namespace frit::sim {

/// For each neighbour, the edge cells of all of a stage's operands, stacked into one tensor.
using Strips = std::map<Direction, Tensor>;

/// Tensor code that cuts the strips from a block's operands.
Strips strips_of(const Setup& setup, const Network& network, const Fields& operands);
void send_strips(const Strips& strips, Network& network);
/// Replaces the strips that were sent by the neighbours' own.
void receive_strips(Strips& strips, Network& network);
/// Tensor code that takes them apart.
Received unstacked(const Strips& strips);

}  // namespace frit::sim
