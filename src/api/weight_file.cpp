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

Tensor slice_constant(const Tensor& whole, int axis,
                      const std::vector<std::pair<std::int64_t, std::int64_t>>& ranges) {
  const std::optional<ir::Array>& elements = api::Access::handle(whole)->constant;
  if (!elements) refuse("slice_constant: the tensor must be a constant");
  Shape shape = whole.shape();
  axis = ops::resolve_axis("slice_constant", axis, count(shape));
  const std::int64_t length = std::exchange(shape[axis], 0);
  for (const auto& [first, end] : ranges) {
    if (first < 0 || end < first || end > length)
      refuse("slice_constant: [{}, {}) is no part of an axis of {}", first, end, length);
    shape[axis] += end - first;
  }
  auto step = static_cast<std::int64_t>(size_of(whole.dtype()));
  for (int d = axis + 1; d < count(shape); ++d) step *= shape[d];
  std::string kept;
  const auto* bytes = reinterpret_cast<const char*>(elements->data.get());
  kept.reserve(ir::Array{whole.dtype(), shape}.bytes());
  for (std::int64_t row = 0; row < elements->bytes(); row += length * step) {
    for (const auto& [first, end] : ranges)
      kept.append(bytes + row + first * step, (end - first) * step);
  }
  elements->evict();
  const std::string_view all = kept;
  const FileBytes copy = FileBytes::evictable(std::span(&all, 1));
  return constant_on(whole.device(), {whole.dtype(), shape, copy.data, copy.mapping});
}

}  // namespace frit
