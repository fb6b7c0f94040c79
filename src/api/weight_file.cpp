#include <array>
#include <frit/weight_file.hpp>
#include <utility>

#include "api/access.hpp"
#include "interpret/strided.hpp"
#include "io/safetensors.hpp"
#include "ops/shape.hpp"
#include "runtime/evaluate.hpp"
#include "runtime/trace.hpp"
#include "support/error.hpp"

namespace frit {
namespace {

Tensor constant_on(const Device& device, ir::Array elements) {
  runtime::Trace::forbid("make a constant");
  return api::Access::wrap(
      std::make_shared<runtime::TensorState>(api::Access::stream(device), std::move(elements)));
}

/// Elements on one GPU that come to the host together.
class Convoy {
 public:
  explicit Convoy(Device device) : device_(std::move(device)) {}

  /// Gives whether there was room.
  bool add(const Tensor& tensor) {
    constexpr std::int64_t most_bytes = std::int64_t{64} << 20, alignment = 64;
    const api::Handle& handle = api::Access::handle(tensor);
    if (handle->constant || tensor.device() != device_ || api::Access::backend(device_)->is_host())
      return false;
    runtime::Share elements = runtime::evaluated(handle);
    const std::int64_t end = bytes_ + elements->extent.end - elements->extent.begin;
    if (end == bytes_ || end > most_bytes || elements->image) return false;
    parts_.emplace_back(std::move(elements), std::exchange(bytes_, round_up(end, alignment)));
    return true;
  }

  void append_constants(std::vector<Tensor>& constants) const {
    if (parts_.empty()) return;
    device::Device& gpu = *api::Access::backend(device_);
    const device::Memory gathered = gpu.allocate(bytes_);
    for (const auto& [elements, offset] : parts_) {
      const auto [begin, end] = elements->extent;
      gpu.copy(gathered.get() + offset, elements->memory.get() + begin, end - begin);
    }
    const ir::Array bytes = ir::Array::allocate(u8, {bytes_});
    gpu.download(bytes.writable(), gathered.get(), bytes_);
    for (const auto& [elements, offset] : parts_) {
      elements->doubt.settle();
      const std::byte* first = bytes.data.get() + offset - elements->extent.begin;
      constants.push_back(constant_on(
          device_, elements->strides.empty()
                       ? ir::Array{elements->dtype, elements->shape, {bytes.data, first}}
                       : interpret::read_strided(first, elements->dtype, elements->shape,
                                                 elements->strides)));
    }
  }

 private:
  Device device_;
  std::vector<std::pair<runtime::Share, std::int64_t>> parts_;  ///< with their offsets
  std::int64_t bytes_ = 0;
};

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

std::vector<Tensor> copy_constants(const std::vector<Tensor>& tensors) {
  runtime::Trace::forbid("make a constant");
  std::vector<Tensor> constants;
  while (constants.size() < tensors.size()) {
    const std::size_t first = constants.size();
    Convoy convoy(tensors[first].device());
    for (std::size_t next = first; next < tensors.size() && convoy.add(tensors[next]);) ++next;
    convoy.append_constants(constants);
    if (constants.size() == first) constants.push_back(constant(tensors[first]));
  }
  return constants;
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
