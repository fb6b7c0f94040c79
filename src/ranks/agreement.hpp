#pragma once

#include "ranks/transfer.hpp"

/// MPI and NCCL hang, or mix up memory, if the ranks of a collective differ. So the ranks first
/// compare what they are about to do.
namespace frit::ranks {

/// What each rank tells all the others.
struct Intent {
  std::uint64_t signature = 0;  ///< the same on all ranks
  std::uint64_t balance = 0;    ///< of what an exchange sends and expects; all ranks' add up to 0
  std::uint64_t link = 0;       ///< device::Linkable::link_id, or 0
};

Intent intent_of(const Transfer& transfer, int rank);
bool are_in_agreement(std::span<const Intent> intents);
/// Names the rank that is out of step, given the transfers of all.
std::string explain_disagreement(const std::vector<Transfer>& transfers);

}  // namespace frit::ranks
