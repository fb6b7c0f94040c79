#include <array>
#include <frit/weight_file.hpp>
#include <utility>

#include "api/access.hpp"
#include "io/safetensors.hpp"
#include "ops/shape.hpp"
#include "runtime/trace.hpp"
#include "support/error.hpp"

namespace frit {
namespace {

Tensor constant_on(const Device& device, ir::Array elements) {
  runtime::Trace::forbid("make a constant");
  return api::Access::wrap(
      std::make_shared<runtime::TensorState>(api::Access::stream(device), std::move(elements)));
}

/// Gives the slice's shape.
Shape append_slice(std::string& bytes, const ConstantSlice& slice) {
  const std::optional<ir::Array>& elements = api::Access::handle(slice.whole)->constant;
  if (!elements) refuse("slice_constants: the tensors must be constants");
  Shape shape = elements->shape;
  const int axis = ops::resolve_axis("slice_constants", slice.axis, count(shape));
  const std::int64_t length = std::exchange(shape[axis], 0);
  for (const auto& [first, end] : slice.ranges) {
    if (first < 0 || end < first || end > length)
      refuse("slice_constants: [{}, {}) is no part of an axis of {}", first, end, length);
    shape[axis] += end - first;
  }
  auto step = static_cast<std::int64_t>(size_of(elements->dtype));
  for (int d = axis + 1; d < count(shape); ++d) step *= shape[d];
  const auto* source = reinterpret_cast<const char*>(elements->data.get());
  for (std::int64_t row = 0; row < elements->bytes(); row += length * step) {
    for (const auto& [first, end] : slice.ranges)
      bytes.append(source + row + first * step, (end - first) * step);
  }
  elements->evict();
  return shape;
}

}  // namespace

WeightFile::WeightFile(const std::string& path, bool mapped)
    : path_(path), file_(std::make_shared<const FileBytes>(FileBytes::evictable(path, mapped))) {}

std::string_view WeightFile::bytes() const { return file_->view(); }

Tensor WeightFile::constant(std::int64_t offset, const Shape& shape, DType dtype,
                            const Device& device) const {
  ops::check_shape("constant", ir::to_shape(shape));
  ir::Array array{dtype, shape, nullptr, file_->mapping};
  if (offset < 0 || array.bytes() > std::ssize(bytes()) - offset) {
    refuse("'{}' has {} bytes, so not {} from byte {} on", path_, bytes().size(), array.bytes(),
           offset);
  }
  array.data = {file_->data, file_->data.get() + offset};
  return constant_on(device, dtype == boolean ? io::normalized_bools(array) : array);
}

NamedTensors WeightFile::constants(const Device& device) const {
  NamedTensors tensors;
  try {
    if (!io::is_safetensors(bytes())) refuse("it is not a .safetensors file");
    for (auto& [name, array] : io::parse_safetensors(*file_))
      tensors[name] = constant_on(device, std::move(array));
  } catch (const InputError& error) {
    refuse("cannot read '{}': {}", path_, error.what());
  }
  return tensors;
}

Tensor stack_constants(const std::vector<Tensor>& parts) {
  if (parts.empty()) refuse("stack_constants: needs at least one tensor");
  std::vector<ir::Array> arrays;
  std::vector<std::string_view> bytes;
  for (const Tensor& part : parts) {
    const std::optional<ir::Array>& elements = api::Access::handle(part)->constant;
    if (!elements || part.dtype() != parts[0].dtype() || part.shape() != parts[0].shape())
      refuse("stack_constants: the tensors must be constants of one type and shape");
    bytes.emplace_back(reinterpret_cast<const char*>(arrays.emplace_back(*elements).data.get()),
                       elements->bytes());
  }
  const FileBytes joined = FileBytes::evictable(bytes);
  for (const ir::Array& array : arrays) array.evict();
  Shape shape = parts[0].shape();
  shape.insert(shape.begin(), std::ssize(parts));
  return constant_on(api::common_device(parts),
                     {parts[0].dtype(), shape, joined.data, joined.mapping});
}

std::vector<Tensor> slice_constants(const std::vector<ConstantSlice>& slices) {
  // Only a large copy gets a file, so small slices share one.
  constexpr std::size_t batch_bytes = std::size_t{16} << 20;
  std::vector<Tensor> copies;
  std::vector<ir::Array> batch;
  std::string bytes;
  for (const ConstantSlice& slice : slices) {
    batch.push_back({slice.whole.dtype(), append_slice(bytes, slice)});
    if (bytes.size() < batch_bytes && &slice != &slices.back()) continue;
    const FileBytes file = FileBytes::evictable(std::array<std::string_view, 1>{bytes});
    const std::byte* next = file.data.get();
    for (ir::Array& array : batch) {
      array.data = {file.data, std::exchange(next, next + array.bytes())};
      array.file = file.mapping;
      copies.push_back(constant_on(slices[copies.size()].whole.device(), array));
    }
    batch.clear();
    bytes.clear();
  }
  return copies;
}

}  // namespace frit
