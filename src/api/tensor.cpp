#include <algorithm>
#include <utility>

#include "api/access.hpp"
#include "io/arrays.hpp"
#include "onnx/tensor_reader.hpp"
#include "ops/views.hpp"
#include "runtime/evaluate.hpp"
#include "runtime/stream.hpp"
#include "runtime/trace.hpp"
#include "support/error.hpp"

namespace frit {
namespace api {

const Handle& Access::handle(const Tensor& tensor) {
  if (!tensor.state_) refuse("the Tensor is empty: it was default-constructed or moved from");
  return tensor.state_;
}

Tensor Access::wrap(Handle handle) {
  Tensor tensor;
  tensor.state_ = std::move(handle);
  return tensor;
}

Tensor Access::wrap(ir::Value value, const Device& device) {
  ops::check_shape("a tensor", value->shape);
  Handle handle = std::make_shared<runtime::TensorState>(stream(device), std::move(value));
  if (runtime::Trace* trace = runtime::Trace::current()) trace->note_made(handle);
  return wrap(std::move(handle));
}

ir::Value value_of(const Tensor& tensor) {
  runtime::Trace* trace = runtime::Trace::current();
  const Handle& handle = Access::handle(tensor);
  return trace == nullptr ? runtime::present_value(handle) : trace->read(handle);
}

bool is_view_held_by(const Tensor& tensor, long handles) {
  const Handle& handle = Access::handle(tensor);
  return handle.use_count() <= handles && !handle->viewed.expired() && !handle->wraps();
}

void refuse_lost_write(std::string_view what) {
  refuse(
      "{} is a temporary slice or view of another tensor, which the write would not change. Assign "
      "to the whole tensor, or give the slice a name and copy it back",
      what);
}

void require_on(const Device& wanted, const Device& actual, std::string_view what,
                std::string_view owner) {
  runtime::require_on(*Access::stream(wanted), *Access::stream(actual), what, owner);
}

Device common_device(const std::vector<Tensor>& tensors) {
  if (tensors.empty()) refuse("an operation needs at least one tensor");
  Device device = tensors[0].device();
  for (const Tensor& tensor : tensors) {
    if (runtime::Trace::current() != nullptr &&
        Access::stream(device) == runtime::Trace::any_stream())
      device = tensor.device();
    require_on(device, tensor.device(), "one operand", "another");
  }
  return device;
}

Tensor upload(const ir::Array& array, const Device& device) {
  return Access::wrap(runtime::Share(runtime::upload(*Access::backend(device), array)).node(),
                      device);
}

ir::Array download(const Tensor& tensor) {
  runtime::Trace::forbid("read a tensor's value");
  const Handle& handle = Access::handle(tensor);
  if (handle->constant) return *handle->constant;
  return runtime::download(*handle->stream->device, *runtime::evaluated(handle));
}

}  // namespace api

namespace {

/// The dtype and the shape, with no data. A size that is a symbol is given as its bound.
ir::Array type_of(const Tensor& tensor) {
  // A trace must learn of each tensor that the function looks at.
  if (runtime::Trace* trace = runtime::Trace::current()) trace->read(api::Access::handle(tensor));
  return api::Access::handle(tensor)->describe(
      [](DType dtype, const Shape& shape, const Shape& /*strides*/) {
        return ir::Array{dtype, shape};
      });
}

}  // namespace

// A variable that is given a traced tensor is local to the traced function, or the trace fails. No
// other trace has captured that variable, so none goes stale.
Tensor& Tensor::operator=(const Tensor& other) & {
  if (state_ == other.state_) return *this;
  const bool is_local = other.state_ && other.state_->trace != nullptr;
  if (state_ && state_->captured && !is_local) ++state_->rebindings;
  state_ = other.state_;
  return *this;
}

Tensor& Tensor::operator=(Tensor&& other) & noexcept {
  if (state_ == other.state_) return *this;
  const bool is_local = other.state_ && other.state_->trace != nullptr;
  for (runtime::TensorState* state : {state_.get(), other.state_.get()}) {
    if (state != nullptr && state->captured && !is_local) ++state->rebindings;
  }
  state_ = std::move(other.state_);
  return *this;
}

DType Tensor::dtype() const { return type_of(*this).dtype; }
int Tensor::rank() const { return count(type_of(*this).shape); }
Device Tensor::device() const { return api::Access::wrap(api::Access::handle(*this)->stream); }

Shape Tensor::shape() const {
  if (runtime::Trace::current() == nullptr) return type_of(*this).shape;
  Shape shape;
  for (const Size& size : sizes_of(*this)) shape.push_back(size.value());
  return shape;
}

std::int64_t Tensor::size() const {
  if (runtime::Trace::current() == nullptr) return type_of(*this).size();
  return api::pinned(ir::product(api::value_of(*this)->shape));
}

const void* Tensor::data() const {
  runtime::Trace::forbid("take a tensor's address");
  const runtime::Share elements = runtime::evaluated(api::Access::handle(*this));
  elements->doubt.settle();
  return elements->memory.get();
}

Tensor Tensor::to(const Device& device) const {
  const Device home = this->device();
  const runtime::Trace* trace = runtime::Trace::current();
  if (device == home ||
      (trace != nullptr && trace->joins(*api::Access::stream(device), *state_->stream)))
    return api::Access::wrap(api::value_of(*this), device);
  runtime::Trace::forbid("copy a tensor to another device");
  if (device.name() != home.name()) return api::upload(api::download(*this), device);
  // Two streams of one processor: each waits for the other, and the host for neither.
  const runtime::Share source = runtime::dense(state_);
  source->doubt.settle();
  device::Device& backend = *api::Access::backend(device);
  const runtime::Share copy(runtime::allocate_storage(backend, source->dtype, source->shape));
  device.wait_for(Event(home));
  backend.copy(copy->memory.get(), source->memory.get(), source->extent.end);
  home.wait_for(Event(device));
  return api::Access::wrap(copy.node(), device);
}

void Tensor::read(void* destination, DType dtype) const {
  if (size() == 0) {
    // A call on a GPU reports an index that is out of range through its results, even empty ones.
    if (runtime::Trace::current() == nullptr && !state_->is_lazy() && !state_->constant)
      state_->share()->doubt.settle();
    return;
  }
  runtime::Trace::forbid("read a tensor's value");
  if (dtype == this->dtype() && !state_->wraps() && !state_->constant) {
    const runtime::Share elements = runtime::evaluated(state_);
    state_->stream->device->download(destination, elements->memory.get(), elements->extent.end);
    return elements->doubt.settle();  // after the copy, whose wait then serves both
  }
  const ir::Array converted = io::convert(api::download(*this), dtype);
  std::copy_n(converted.data.get(), converted.bytes(), static_cast<std::byte*>(destination));
}

void Tensor::read_item(void* destination, DType dtype) const {
  if (size() != 1)
    refuse("item: needs one element, but got {}", ops::describe(api::value_of(*this)));
  read(destination, dtype);
}

void Tensor::assign(const Tensor& source) const&& {
  if (api::is_view_held_by(*this, 1)) api::refuse_lost_write("assign: the destination");
  assign(source);
}

void Tensor::assign(const Tensor& source) const& {
  api::common_device({*this, source});
  if (source.dtype() != dtype()) {
    refuse("assign: cannot store {} in {}; convert it with astype",
           ops::describe(api::value_of(source)), ops::describe(api::value_of(*this)));
  }
  if (runtime::Trace* trace = runtime::Trace::current())
    return trace->assign(state_,
                         ops::broadcast_to(api::value_of(source), trace->read(state_)->shape));
  state_->require_mutable();
  if (state_ == source.state_) return;
  // Evaluating now keeps a loop of assignments from growing one graph without end.
  if (source.shape() == shape()) runtime::evaluate_operands({source.state_});
  runtime::assign(state_, ops::broadcast_to(source.state_->value(), ir::to_shape(shape())));
}

void eval(const std::vector<Tensor>& tensors) {
  std::vector<api::Handle> handles;
  handles.reserve(tensors.size());
  for (const Tensor& tensor : tensors) handles.push_back(api::Access::handle(tensor));
  // In a trace everything is computed by the one plan, so there is nothing to queue.
  if (runtime::Trace::current() == nullptr) runtime::evaluate(handles);
}

Tensor constant(const Tensor& elements) {
  const api::Handle& handle = api::Access::handle(elements);
  if (handle->constant) return elements;
  runtime::Trace::forbid("make a constant");
  return api::Access::wrap(
      std::make_shared<runtime::TensorState>(handle->stream, api::download(elements)));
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
  std::optional<io::NamedArrays> arrays = io::read_arrays(path);
  // An ONNX tensor starts with no mark of its format, so only the file's name tells.
  if (!arrays && path.ends_with(".pb")) arrays = io::NamedArrays{onnx::read_tensor(path)};
  if (!arrays) refuse("cannot read '{}': it is not a .npy, .npz, .safetensors or .pb file", path);
  NamedTensors tensors;
  for (auto& [name, array] : *arrays) {
    tensors[name] = api::upload(array, device);
    // Each array leaves the host's memory once it is uploaded, whether it is mapped or a copy.
    std::exchange(array, {}).evict();
  }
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
