#pragma once

#include "ranks/mpi.hpp"
#include "ranks/transfer.hpp"

namespace frit::ranks {

/// Moves the elements of a transfer in the host's memory, once the ranks agree on it.
void deliver(const Mpi& mpi, Mpi::Handle communicator, const Transfer& transfer);

}  // namespace frit::ranks
