#pragma once

#include "step.hpp"

namespace frit::sim {

/// The ghost cells that each neighbouring block has sent.
using Received = std::map<Direction, Fields>;

/// Surrounds a block with ghost cells: its neighbours', or else those of the boundaries. The
/// conserved fields are followed by Stage::fixed.
Fields with_ghosts(const Setup& setup, const Fields& cells, const Received& received,
                   const Step& step);

/// The same ghost cells by side, for a block that is no narrower than they are. Those to the south
/// and the north include the corners.
Received ghosts_alone(const Setup& setup, const Fields& cells, const Received& received,
                      const Step& step);

}  // namespace frit::sim
