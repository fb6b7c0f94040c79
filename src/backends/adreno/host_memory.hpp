#pragma once

#include <memory>

#include "backends/adreno/queue.hpp"

namespace frit::device::adreno {

/// Where the GPU sees memory of the caller's.
struct Reached {
  std::uint64_t address = 0;
  std::shared_ptr<void> mapping;  ///< null if frit did not have to map it
};

/// Takes `bytes` from an address of the GPU's, or maps those at one of the host's for the work of
/// `queue`. Refuses memory that the GPU cannot reach, or would see stale.
Reached reach(const std::shared_ptr<Queue>& queue, std::uint64_t address, std::int64_t bytes);

}  // namespace frit::device::adreno
