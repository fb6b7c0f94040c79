#pragma once

#include <span>

#include "ir/kernel.hpp"

namespace frit::plan {

/// The constants that kernels read at run time, and how to compute them. Launches and plan files
/// name each by its offset in one block.
struct Weights {
  /// One weight in the block, with the zeros that pad it.
  struct Piece {
    int buffer = 0;
    int64_t offset = 0;
    int64_t bytes = 0;
  };

  /// Gives a constant buffer a place at the end of the block.
  void append(int buffer);

  int64_t bytes = 0;
  std::vector<Piece> pieces;
  std::vector<int64_t> offsets;     ///< by buffer; negative for those not in the block
  std::vector<ir::Kernel> kernels;  ///< the maps that compute the pieces
  ir::Buffers buffers;
};

/// Takes the maps of constants out of `program`.
Weights split_off_weights(ir::Program& program);

/// By piece, a digest of the constants that it is computed from and of the way that is done. Pieces
/// with equal keys have equal bytes, whichever programs they belong to.
std::vector<Digest> keys_of(const Weights& weights);

/// Runs a map on host memory, with one address for each buffer. Several threads call it at once.
using MapRunner = std::function<void(const ir::Kernel& map, const ir::Buffers& buffers,
                                     std::span<std::byte* const> addresses)>;

/// Constant folding: computes, on the host, each piece whose destination is not null.
void pack(const Weights& weights, const std::vector<std::byte*>& destinations,
          const MapRunner& run_map);

}  // namespace frit::plan
