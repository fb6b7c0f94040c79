#pragma once

#include "ir/kernel.hpp"

namespace frit::plan {

/// The constants that kernels read at run time, in one block.
struct Weights {
  int64_t bytes = 0;
  std::vector<int64_t> offsets;     ///< by buffer; negative for those not in the block
  std::vector<ir::Kernel> kernels;  ///< the maps that compute them
};

/// Takes the maps of constants out of `program`.
Weights split_off_weights(ir::Program& program);

/// Constant folding: runs those maps on the host, straight into the block.
ir::Array compute_weights(const Weights& weights, const ir::Buffers& buffers);

}  // namespace frit::plan
