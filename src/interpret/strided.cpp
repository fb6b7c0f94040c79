#include "interpret/strided.hpp"

#include <array>
#include <cstring>

#include "interpret/machine.hpp"

namespace frit::interpret {
namespace {

void copy(const ir::Array& like, std::byte* to, const std::vector<int64_t>& to_strides,
          const std::byte* from, const std::vector<int64_t>& from_strides) {
  const DType bits = unsigned_type(size_of(like.dtype));
  const ir::Shape shape = ir::to_shape(like.shape);
  const ir::Exprs axes = ir::axes_of(shape);
  ir::Program program;
  const int source = program.add_buffer(bits, shape);
  const int target =
      ir::materialize(program, program.kernels, axes, ir::load(source, bits, axes), bits);
  if (!from_strides.empty()) program.buffers[source].strides = ir::to_shape(from_strides);
  if (!to_strides.empty()) program.buffers[target].strides = ir::to_shape(to_strides);
  run_map(program.kernels[0], program.buffers, std::array{const_cast<std::byte*>(from), to});
}

}  // namespace

ir::Array read_strided(const std::byte* first, DType dtype, const std::vector<int64_t>& shape,
                       const std::vector<int64_t>& strides) {
  if (strides.empty()) return {dtype, shape, {std::shared_ptr<void>(), first}};
  ir::Array array = ir::Array::allocate(dtype, shape);
  copy(array, array.writable(), {}, first, strides);
  return array;
}

void write_strided(std::byte* first, const std::vector<int64_t>& strides, const ir::Array& array) {
  if (array.size() == 0) return;
  if (!strides.empty()) return copy(array, first, strides, array.data.get(), {});
  std::memmove(first, array.data.get(), array.bytes());
}

}  // namespace frit::interpret
