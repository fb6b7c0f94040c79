#include <algorithm>

#include "passes/passes.hpp"

namespace frit::passes {

using ir::Role;

void mark_images(ir::Program& program, const ir::Layouts& layouts) {
  const auto inputs = std::ranges::count(program.buffers, Role::input, &ir::Buffer::role);
  for (ir::Buffer& buffer : program.buffers) {
    if (layouts.empty() || (buffer.role != Role::input && buffer.role != Role::output)) continue;
    if (layouts.at(buffer.position + (buffer.role == Role::output ? inputs : 0)).image)
      buffer.image_width = buffer.shape.at(1)->high;
  }
}

}  // namespace frit::passes
