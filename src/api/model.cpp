#include "api/access.hpp"
#include "model/runner.hpp"
#include "support/error.hpp"

namespace frit {

struct Model::State {
  State(std::shared_ptr<const onnx::Model> source, const ModelOptions& given)
      : options(given),
        runner(std::move(source), api::Access::backend(given.device),
               {.precision = given.precision, .fast_math = given.fast_math}, given.dims) {}

  const ModelOptions options;
  model::Runner runner;
};

namespace {

std::vector<Port> public_ports(const std::vector<onnx::Port>& ports) {
  std::vector<Port> result;
  for (const onnx::Port& port : ports) {
    Port& shown = result.emplace_back(
        Port{.name = std::string(port.name), .sequence = port.sequence, .optional = port.optional});
    if (port.element != 0) shown.dtype = onnx::storage_type(onnx::element_numbered(port.element));
    if (!port.shape) continue;
    shown.shape.emplace();
    for (const onnx::Dimension& dimension : *port.shape) {
      shown.shape->push_back({dimension.size, std::string(dimension.name)});
    }
  }
  return result;
}

}  // namespace

Model api::Access::wrap(std::shared_ptr<const onnx::Model> source, const ModelOptions& options) {
  Model model;
  model.state_ = std::make_shared<Model::State>(std::move(source), options);
  return model;
}

model::Runner& api::Access::runner(const Model& model) {
  if (!model.state_) refuse("the Model was moved from");
  return model.state_->runner;
}

NamedTensors api::call(const Model& model, const NamedTensors& inputs, model::Log* log) {
  const Device& device = model.options().device;
  std::vector<Tensor> all;
  for (const auto& [name, tensor] : inputs) {
    if (tensor.device() != device) {
      refuse("the input '{}' is on {}, not on the model's device ({}); move it with Tensor::to",
             name, tensor.device().name(), device.name());
    }
    all.push_back(tensor);
  }
  eval(all);
  model::NamedResidents residents;
  for (const auto& [name, tensor] : inputs) residents[name] = resident_of(tensor);
  NamedTensors outputs;
  for (const auto& [name, resident] : Access::runner(model).run(residents, log)) {
    outputs[name] = Access::wrap(bound_input(resident), device);
  }
  return outputs;
}

NamedTensors Model::operator()(const NamedTensors& inputs) const {
  return api::call(*this, inputs, nullptr);
}

std::vector<Port> Model::inputs() const {
  return public_ports(api::Access::runner(*this).model().graph.inputs);
}

std::vector<Port> Model::outputs() const {
  return public_ports(api::Access::runner(*this).model().graph.outputs);
}

std::map<std::string, std::string> Model::metadata() const {
  return api::Access::runner(*this).model().metadata;
}

const ModelOptions& Model::options() const {
  if (!state_) refuse("the Model was moved from");
  return state_->options;
}

Model load(const std::string& path, const ModelOptions& options) {
  return api::Access::wrap(onnx::read_model(path), options);
}

Model load_from_memory(std::string_view bytes, const ModelOptions& options) {
  return api::Access::wrap(onnx::parse_model(std::string(bytes)), options);
}

}  // namespace frit
