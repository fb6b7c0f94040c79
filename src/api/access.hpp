#pragma once

#include <frit/kernel.hpp>
#include <frit/model.hpp>
#include <frit/ops.hpp>
#include <list>

#include "runtime/resident.hpp"
#include "runtime/storage.hpp"

namespace frit {

struct CompileOptions;
namespace model {
class Runner;
struct Log;
}  // namespace model
namespace onnx {
struct Model;
}
namespace api {
struct CachedRoutine;
}

struct Device::State {
  explicit State(std::shared_ptr<device::Device> opened) : backend(std::move(opened)) {}

  std::shared_ptr<device::Device> backend;
  std::mutex mutex;
  std::list<std::shared_ptr<api::CachedRoutine>> routines;  ///< of recent evaluations, last first
};

/// The way between the public classes and what they wrap.
namespace api {

struct Access {
  using Handle = std::shared_ptr<Tensor::State>;

  static Device::State& state(const Device& device);
  static const std::shared_ptr<device::Device>& backend(const Device& device) {
    return state(device).backend;
  }
  static const Handle& handle(const Tensor& tensor);
  static Handle make_handle(ir::Value value, const Device& device) {
    return std::make_shared<Tensor::State>(std::move(value), device);
  }
  static Device wrap(std::shared_ptr<device::Device> backend);
  static Tensor wrap(Handle handle);
  static Tensor wrap(ir::Value value, const Device& device);
  static Model wrap(std::shared_ptr<const onnx::Model> source, const ModelOptions& options);
  static Model wrap(std::shared_ptr<const std::byte> plan, std::size_t bytes,
                    const std::string& what, const ModelOptions& options);
  static Model::State& state(const Model& model);
  /// Of a model that came from ONNX.
  static model::Runner& runner(const Model& model);
  static auto parts(const KernelArgument& argument) {
    return std::tie(argument.tensor_, argument.dtype_, argument.bits_);
  }
};
using Handle = Access::Handle;

/// Within a trace, the value that the tensor has there.
ir::Value value_of(const Tensor& tensor);
/// Refuses `what`, which is on `actual`, unless that is the device of `owner`.
void require_on(const Device& wanted, const Device& actual, std::string_view what,
                std::string_view owner);
/// The device that the tensors share. Refuses tensors on different ones.
Device common_device(const std::vector<Tensor>& tensors);

/// The tensor's bound input node, evaluating it if need be. The memory may be wrapped and strided.
ir::Value evaluated(const Handle& tensor);
/// Likewise for a use of the tensor. One that is computed from wrapped memory stays lazy, so that
/// each use reads that memory afresh.
ir::Value operand(const Handle& tensor);
/// Evaluates those of the tensors that `operand` would, as one program.
void eval_operands(std::vector<Tensor> tensors);
/// Moves everything that still reads a wrapper's memory to a copy, before that memory is written.
void detach_readers(const Handle& wrapper);

ir::Value bound_input(const model::Resident& resident);
/// Evaluates the tensor, into row-major and aligned memory if it is not there yet.
model::Resident resident_of(const Tensor& tensor);
Tensor upload(const ir::Array& array, const Device& device);
ir::Array download(const runtime::Storage& storage, const Device& device);
ir::Array download(const Tensor& tensor);

/// Model::operator(), with an optional record of the call.
NamedTensors call(const Model& model, const NamedTensors& inputs, model::Log* log);
const CompileOptions& compile_options(const Model& model);

}  // namespace api
}  // namespace frit
