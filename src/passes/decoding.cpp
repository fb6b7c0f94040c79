#include "passes/decoding.hpp"

namespace frit::passes {

const ir::Buffer* encoded_source(const ir::Expr& element, const ir::Buffers& buffers) {
  // Below these sizes, the room that a wider copy takes is worth less than the time to decode.
  constexpr int64_t fewest_bytes = 2048, fewest_half_bytes = 1 << 17;
  const ir::Buffer* source = nullptr;
  int64_t source_bytes = 0, other_bytes = 0;
  int input_loads = 0;
  for (const ir::Expr& load : ir::collect({element}, ir::Op::load)) {
    const ir::Buffer& buffer = buffers[load->id];
    const int64_t bytes = buffer.typical_bytes();
    if (buffer.role == ir::Role::input) ++input_loads;
    if (size_of(buffer.dtype) > 2 || buffer.dtype == boolean) {
      if (buffer.constant || is_float(buffer.dtype)) other_bytes = std::max(other_bytes, bytes);
    } else if (bytes > source_bytes) {
      source = &buffer;
      source_bytes = bytes;
    }
  }
  if (source == nullptr || source_bytes < other_bytes || !ir::known_shape(source->shape) ||
      source_bytes < (is_half(source->dtype) ? fewest_half_bytes : fewest_bytes))
    return nullptr;
  if (!source->constant &&
      (source->role != ir::Role::input || is_half(source->dtype) || input_loads < 2))
    return nullptr;
  bool is_plain = true;
  ir::visit({element}, [&](const ir::Expr& part) {
    is_plain = is_plain && !is_transcendental(part->op) && part->op != ir::Op::sqrt &&
               part->op != ir::Op::divide;
  });
  return is_plain ? source : nullptr;
}

}  // namespace frit::passes
