#pragma once

#include "common/preload.hpp"

namespace simulator::adreno {

/// The allocator of dma-bufs that the simulated kernel's version has, if it is at this path.
std::shared_ptr<File> open_heap(std::string_view path);

}  // namespace simulator::adreno
