#include "passes/passes.hpp"

namespace frit::passes {

void mark_settled(ir::Program& program, bool launches_overlap) {
  // An output that shares an input's memory is written after the last read of that input.
  for (ir::Buffer& buffer : program.buffers)
    buffer.settled = buffer.constant || (launches_overlap && buffer.role == ir::Role::input);
}

}  // namespace frit::passes
