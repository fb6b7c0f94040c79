#include <algorithm>
#include <utility>

#include "api/access.hpp"
#include "io/arrays.hpp"
#include "support/error.hpp"
#include "tensor/views.hpp"

namespace frit {
namespace api {

Tensor::State& Access::state(const Tensor& tensor) {
  if (!tensor.state_) refuse("the Tensor is empty: it was default-constructed or moved from");
  return *tensor.state_;
}

Tensor Access::wrap(ir::Value value, const Device& device) {
  ops::check_shape("a tensor", value->shape);
  Tensor tensor;
  tensor.state_ = std::make_shared<Tensor::State>(std::move(value), device);
  return tensor;
}

ir::Value value_of(const Tensor& tensor) {
  auto& state = Access::state(tensor);
  const std::scoped_lock lock(state.mutex);
  return state.value;
}

Device common_device(const std::vector<Tensor>& tensors) {
  if (tensors.empty()) refuse("an operation needs at least one tensor");
  Device device = tensors[0].device();
  for (const Tensor& tensor : tensors) {
    if (tensor.device() == device) continue;
    refuse("the tensors are on different devices, {} ({}) and {} ({}); move one with Tensor::to",
           device.name(), device.description(), tensor.device().name(),
           tensor.device().description());
  }
  return device;
}

Tensor upload(const ir::Array& array, const Device& device) {
  return Access::wrap(bound_input(model::upload(*Access::backend(device), array)), device);
}

ir::Array download(const Tensor& tensor) {
  return model::download(*Access::backend(tensor.device()), resident_of(tensor));
}

}  // namespace api

DType Tensor::dtype() const { return api::value_of(*this)->dtype; }
Shape Tensor::shape() const { return ir::known_shape(api::value_of(*this)->shape).value(); }
int Tensor::rank() const { return api::value_of(*this)->rank(); }
std::int64_t Tensor::size() const { return ir::product(api::value_of(*this)->shape)->high; }
Device Tensor::device() const { return api::Access::state(*this).device; }

Tensor Tensor::to(const Device& device) const {
  if (device == this->device()) return api::Access::wrap(api::value_of(*this), device);
  return api::upload(api::download(*this), device);
}

void Tensor::read(void* destination, DType dtype) const {
  if (size() == 0) return;
  if (dtype == this->dtype()) {
    const model::Resident resident = api::resident_of(*this);
    api::Access::backend(device())->download(destination, resident.memory.get(), resident.bytes());
    return;
  }
  const ir::Array converted = io::convert(api::download(*this), dtype);
  std::copy_n(converted.data.get(), converted.bytes(), static_cast<std::byte*>(destination));
}

void Tensor::read_item(void* destination, DType dtype) const {
  if (size() != 1)
    refuse("item: needs one element, but got {}", ops::describe(api::value_of(*this)));
  read(destination, dtype);
}

Tensor tensor(const void* elements, std::size_t count, const Shape& shape, DType dtype,
              const Device& device) {
  ops::check_shape("tensor", ir::to_shape(shape));
  // The array only borrows the caller's memory for the upload.
  const ir::Array array{
      dtype, shape, {std::shared_ptr<void>(), static_cast<const std::byte*>(elements)}};
  if (std::cmp_not_equal(array.size(), count)) {
    refuse("tensor: {} elements do not fill the shape {}", count,
           ir::to_string(ir::to_shape(shape)));
  }
  if (elements == nullptr && count > 0) refuse("tensor: the elements are a null pointer");
  return api::upload(dtype == boolean ? io::normalized_bools(array) : array, device);
}

NamedTensors load_arrays(const std::string& path, const Device& device) {
  NamedTensors tensors;
  for (const auto& [name, array] : io::read_arrays(path))
    tensors[name] = api::upload(array, device);
  return tensors;
}

void save_arrays(const std::string& path, const NamedTensors& tensors) {
  std::vector<Tensor> all;
  for (const auto& [name, tensor] : tensors) all.push_back(tensor);
  eval(all);
  io::NamedArrays arrays;
  for (const auto& [name, tensor] : tensors) arrays[name] = api::download(tensor);
  io::write_arrays(path, arrays);
}

}  // namespace frit
