#pragma once

#include "plan/weights.hpp"

namespace frit::plan {

/// How to get a graph's constants back from a block of packed weights.
struct Unpacking {
  ir::Buffers buffers;
  std::vector<int64_t> offsets;     ///< by buffer: in the block, or negative
  std::vector<ir::Kernel> kernels;  ///< maps that fill the other buffers, in order
};

/// Runs the packing maps backwards, as far as they only move elements or name their own inverse.
Unpacking invert_packing(const Weights& weights, const ir::Buffers& buffers);

/// The contents of each buffer. Elements that packing dropped are zero, and a buffer that nothing
/// leads back to has no data.
std::vector<ir::Array> unpack(const Unpacking& unpacking, const ir::Array& block);

}  // namespace frit::plan
