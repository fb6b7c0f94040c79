#pragma once

#include "plan/weights.hpp"

namespace frit::plan {

/// How to get a graph's constants back from a block of packed weights.
struct Unpacking {
  ir::Buffers buffers;
  std::vector<int64_t> offsets;     ///< by buffer: in the block, or negative
  std::vector<ir::Kernel> kernels;  ///< maps that fill the other buffers, in order
};

/// Runs the packing maps backwards, as far as they move elements or bits, scale them, or name their
/// own inverse. The factors that undoing a scaling needs are appended to `weights`.
Unpacking invert_packing(Weights& weights);

/// The contents of each buffer. Elements that packing dropped are zero, and a buffer that nothing
/// leads back to has no data.
std::vector<ir::Array> unpack(const Unpacking& unpacking, const ir::Array& block,
                              const MapRunner& run_map);

}  // namespace frit::plan
