#pragma once

#include "device/link.hpp"

namespace frit::device::cuda {

/// As in Linkable, for the driver's number of a GPU.
std::uint64_t nccl_id(int device);
std::unique_ptr<Link> open_nccl(int device);

}  // namespace frit::device::cuda
