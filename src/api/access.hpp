#pragma once

#include <frit/kernel.hpp>
#include <frit/model.hpp>
#include <frit/size.hpp>

#include "runtime/tensor_state.hpp"

/// The way between the public classes and the runtime's objects that they wrap.
namespace frit::api {

using runtime::Handle;

struct Access {
  static const std::shared_ptr<runtime::Stream>& stream(const Device& device);
  static const std::shared_ptr<device::Device>& backend(const Device& device);
  static bool is_named(const Device& device) { return device.is_named_; }
  static const Handle& handle(const Tensor& tensor);
  static ir::Expr expr(const Size& size);
  static ModelState& state(const Model& model);
  static auto parts(const KernelArgument& argument) {
    return std::tie(argument.tensor_, argument.dtype_, argument.bits_, argument.loses_writes_);
  }

  static Device wrap(std::shared_ptr<runtime::Stream> stream) { return Device(std::move(stream)); }
  static Device wrap(std::shared_ptr<device::Device> backend);
  static Tensor wrap(Handle handle);
  /// A new tensor, which is a part of the current trace if there is one.
  static Tensor wrap(ir::Value value, const Device& device);
  static Size wrap(const ir::Expr& expr);
  static Model wrap(std::shared_ptr<ModelState> state);
};

/// Within a trace, the value that the tensor has there.
ir::Value value_of(const Tensor& tensor);
/// A size's number. The current trace then serves only the calls in which it has that one.
int64_t pinned(const ir::Expr& size);
/// Whether a tensor is a view of one that still exists, and has no more than this many handles.
bool is_view_held_by(const Tensor& tensor, long handles);
/// `what` is followed by "is a temporary slice...".
[[noreturn]] void refuse_lost_write(std::string_view what);
/// Refuses `what`, which is on `actual`, unless that is the device of `owner`.
void require_on(const Device& wanted, const Device& actual, std::string_view what,
                std::string_view owner);
/// The device that the tensors share. Refuses tensors on different ones.
Device common_device(const std::vector<Tensor>& tensors);

Tensor upload(const ir::Array& array, const Device& device);
ir::Array download(const Tensor& tensor);

}  // namespace frit::api
