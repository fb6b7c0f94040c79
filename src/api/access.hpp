#pragma once

#include <frit/model.hpp>
#include <frit/ops.hpp>
#include <mutex>

#include "ir/node.hpp"
#include "model/resident.hpp"

namespace frit {

namespace model {
class Runner;
struct Log;
}  // namespace model
namespace onnx {
struct Model;
}

/// An evaluated tensor's value is an input node whose binding is its device::Memory.
struct Tensor::State {
  State(ir::Value first, Device home) : device(std::move(home)), value(std::move(first)) {}

  const Device device;
  std::mutex mutex;  ///< guards `value`, which reading a lazy tensor replaces
  ir::Value value;
};

/// The way between the public classes and what they wrap.
namespace api {

struct Access {
  static const std::shared_ptr<device::Device>& backend(const Device& device) {
    return device.backend_;
  }
  static Tensor::State& state(const Tensor& tensor);
  static Tensor wrap(ir::Value value, const Device& device);
  static Model wrap(std::shared_ptr<const onnx::Model> source, const ModelOptions& options);
  static model::Runner& runner(const Model& model);
};

ir::Value value_of(const Tensor& tensor);
/// The device that the tensors share. Refuses tensors on different ones.
Device common_device(const std::vector<Tensor>& tensors);

/// An input node that stands for elements already in memory.
ir::Value bound_input(const model::Resident& resident);
/// Evaluates the tensor if need be.
model::Resident resident_of(const Tensor& tensor);
Tensor upload(const ir::Array& array, const Device& device);
ir::Array download(const Tensor& tensor);

/// Model::operator(), with an optional record of the call.
NamedTensors call(const Model& model, const NamedTensors& inputs, model::Log* log);

}  // namespace api
}  // namespace frit
