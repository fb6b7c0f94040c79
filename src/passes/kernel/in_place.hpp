#pragma once

#include "ir/kernel.hpp"

namespace frit::passes {

/// Which kernels read and write each buffer, in order.
struct BufferUses {
  explicit BufferUses(const ir::Program& program);
  [[nodiscard]] int last_reader(int buffer) const {
    return readers[buffer].empty() ? -1 : readers[buffer].back();
  }

  std::vector<std::vector<int>> readers, writers;
};

/// Computes an output in a temporary, and copies it to its place after all else.
void write_output_last(ir::Program& program, const BufferUses& uses, int output);

}  // namespace frit::passes
