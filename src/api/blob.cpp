#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <frit/blob.hpp>

#include "api/blob.hpp"
#include "api/operands.hpp"
#include "runtime/trace.hpp"
#include "support/error.hpp"

namespace frit {
namespace {

/// No strides if they are row-major, and 0 where they do not matter, so that equal layouts are
/// equal.
Shape normal_strides(const Shape& shape, Shape strides) {
  if (strides.empty() || std::ranges::count(shape, 0) > 0) return {};
  bool dense = true;
  int64_t expected = 1;
  for (int d = count(shape) - 1; d >= 0; expected *= shape[d--]) {
    dense = dense && (shape[d] == 1 || strides[d] == expected);
    if (shape[d] == 1) strides[d] = 0;
  }
  return dense ? Shape() : strides;
}

/// Whether each stride steps over all that the smaller ones span, so that no elements coincide.
bool is_nested(const Shape& shape, const Shape& strides) {
  std::vector<std::pair<int64_t, int64_t>> steps;
  for (int d = 0; d < count(strides); ++d) {
    if (shape[d] > 1) steps.emplace_back(std::abs(strides[d]), shape[d]);
  }
  std::ranges::sort(steps);
  int64_t span = 0;
  for (const auto& [stride, size] : steps) {
    if (stride <= span) return false;
    span += stride * (size - 1);
  }
  return true;
}

Tensor wrap_memory(void* pointer, const Shape& shape, DType dtype, const Device& device,
                   BlobOptions options, bool read_only) {
  runtime::Trace::forbid("wrap memory");
  api::checked_shape("from_blob", shape);
  if (!options.strides.empty() && options.strides.size() != shape.size()) {
    refuse("from_blob: {} strides do not fit the shape {}", options.strides.size(),
           ir::to_string(ir::to_shape(shape)));
  }
  runtime::Storage storage{nullptr, dtype, shape,
                           normal_strides(shape, std::move(options.strides))};
  storage.extent = ir::extent_of(dtype, shape, storage.strides);
  storage.wrapped = true;
  storage.read_at_once = options.read_at_once;
  storage.read_only = read_only || !is_nested(shape, storage.strides);
  if (pointer == nullptr && storage.extent.end > 0) refuse("from_blob: the pointer is null");
  if (reinterpret_cast<std::uintptr_t>(pointer) % size_of(dtype) != 0) {
    refuse("from_blob: the address {} is not a multiple of the {} bytes of {}", pointer,
           size_of(dtype), name_of(dtype));
  }
  const ir::Extent offset = ir::extent_of(dtype, {2}, {options.offset});
  std::byte* first = static_cast<std::byte*>(pointer) +
                     (offset.begin + offset.end - static_cast<int64_t>(size_of(dtype)));
  if (options.ready) device.wait_for(*options.ready);
  storage.memory = api::Access::backend(device)->import(
      first, storage.extent.begin, storage.extent.end, std::move(options.release));
  return api::Access::wrap(std::make_shared<runtime::TensorState>(
      api::Access::stream(device), runtime::Share(std::move(storage))));
}

}  // namespace

void api::require_within(std::string_view name, const Shape& shape, DType dtype,
                         const BlobOptions& options, int64_t bytes) {
  checked_shape(name, shape);
  if (!options.strides.empty() && options.strides.size() != shape.size())
    refuse("{}: {} strides do not fit {} dimensions", name, options.strides.size(), shape.size());
  const ir::Extent extent = ir::extent_of(dtype, shape, normal_strides(shape, options.strides));
  const auto element = static_cast<int64_t>(size_of(dtype));
  if (options.offset < -extent.begin / element || options.offset > (bytes - extent.end) / element ||
      extent.end > bytes) {
    refuse("{}: the tensor does not lie within the buffer's {} bytes", name, bytes);
  }
}

Tensor from_blob(void* pointer, const Shape& shape, DType dtype, const Device& device,
                 BlobOptions options) {
  return wrap_memory(pointer, shape, dtype, device, std::move(options), false);
}

Tensor from_blob(const void* pointer, const Shape& shape, DType dtype, const Device& device,
                 BlobOptions options) {
  return wrap_memory(const_cast<void*>(pointer), shape, dtype, device, std::move(options), true);
}

Tensor from_dma_buf(int descriptor, const Shape& shape, DType dtype, const Device& device,
                    BlobOptions options) {
  const int64_t bytes = lseek(descriptor, 0, SEEK_END);
  if (bytes <= 0) refuse("from_dma_buf: the descriptor {} is not a dma-buf", descriptor);
  api::require_within("from_dma_buf", shape, dtype, options, bytes);
  const device::Memory memory = api::Access::backend(device)->import_dma_buf(descriptor, bytes);
  if (!memory) refuse("from_dma_buf: {} cannot map a dma-buf", device.name());
  options.release = [held = memory, release = std::move(options.release)]() mutable {
    held.reset();
    if (release) release();
  };
  return wrap_memory(memory.get(), shape, dtype, device, std::move(options), false);
}

}  // namespace frit
