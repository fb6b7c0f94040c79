#include "api/model.hpp"

#include "api/saving.hpp"
#include "ops/shape.hpp"
#include "runtime/trace.hpp"
#include "support/error.hpp"

namespace frit {

using api::Access;

namespace {

std::vector<Port> public_ports(const runtime::Ports& ports, bool with_defaults = false) {
  std::vector<Port> result;
  for (const runtime::Port& port : ports) {
    if (port.state || port.has_default != with_defaults) continue;
    Port& shown = result.emplace_back(Port{.name = port.name,
                                           .dtype = port.dtype,
                                           .sequence = port.sequence,
                                           .optional = port.optional,
                                           .on_host = port.scalars.has_value()});
    if (!port.shape) continue;
    shown.shape.emplace();
    for (const runtime::PortSize& size : *port.shape)
      shown.shape->push_back({size.size, size.name});
  }
  return result;
}

void assign_traced(const NamedTensors& outputs, const NamedTensors& results) {
  for (const auto& [name, tensor] : outputs) {
    if (!results.contains(name)) refuse("the model has no output '{}'", name);
    const Tensor& result = results.at(name);
    api::require_on(result.device(), tensor.device(), fmt::format("the output '{}'", name),
                    "the model");
    const ir::Value wanted = api::value_of(result), given = api::value_of(tensor);
    if (wanted->dtype != given->dtype || !ops::same_shape(wanted->shape, given->shape)) {
      refuse("the output '{}' must be {}, but is {}", name, ops::describe(wanted),
             ops::describe(given));
    }
  }
  for (const auto& [name, tensor] : outputs) tensor.assign(results.at(name));
}

/// With the state as it is now.
plan::Contents contents_of_plan(const api::ModelState& model, plan::Contents contents) {
  contents.graph = contents.complete_graph();
  const runtime::Function::Turn turn(model.function->function());
  for (int i = 0; i < count(contents.inputs); ++i) {
    if (const api::Handle& state = model.function->inputs()[i].state)
      contents.inputs[i].state = api::download(Access::wrap(state));
  }
  return contents;
}

plan::Contents contents_of_onnx(const api::ModelState& model) {
  runtime::Model& function = *model.function;
  plan::Contents contents{.options = function.function().options(), .metadata = model.metadata};
  runtime::Ports required;
  std::vector<int> counts;
  for (const runtime::Port& port : function.inputs()) {
    counts.push_back(port.has_default ? -1 : 1);
    if (!port.has_default) contents.inputs.push_back({required.emplace_back(port).name});
  }
  contents.graph.inputs = runtime::declared_nodes(required);
  const ir::Value calls = ir::input(u64, {});
  std::map<std::string, ir::Value> outputs;
  std::tie(outputs, contents.graph.effects) =
      function.trace_whole(contents.graph.inputs, counts, calls);
  const auto add_output = [&](const auto& entry) {
    contents.outputs.push_back(entry.key());
    contents.graph.outputs.push_back(entry.mapped());
  };
  for (const runtime::Port& port : function.outputs()) {
    if (outputs.contains(port.name)) add_output(outputs.extract(port.name));
  }
  while (!outputs.empty()) add_output(outputs.extract(outputs.begin()));
  if (function.serial()) {
    contents.inputs.push_back(
        {"", count(contents.graph.outputs), api::download(Access::wrap(function.serial()))});
    contents.graph.inputs.push_back(calls);
    contents.graph.outputs.push_back(runtime::next_serial(calls));
  }
  return contents;
}

plan::Encoded encode_model(const api::ModelState& model, const PlanOptions& options) {
  runtime::Trace::forbid("save a plan");
  return api::encode({Access::backend(model.options.device),
                      model.plan ? contents_of_plan(model, *model.plan) : contents_of_onnx(model)},
                     options);
}

}  // namespace

Model Access::wrap(std::shared_ptr<ModelState> state) {
  Model model;
  model.state_ = std::move(state);
  return model;
}

api::ModelState& Access::state(const Model& model) {
  if (!model.state_) refuse("the Model was moved from");
  return *model.state_;
}

NamedTensors api::call(const Model& model, const NamedTensors& inputs, runtime::CallLog* log) {
  const ModelState& state = Access::state(model);
  if (runtime::Trace::current() != nullptr) return trace_call(state, inputs);
  runtime::Model::Call call(*state.function);
  for (const auto& [name, tensor] : inputs) call.add_input(name, Access::handle(tensor));
  NamedTensors outputs;
  call.run([&](const std::string& name,
               Handle result) { outputs[name] = Access::wrap(std::move(result)); },
           log);
  return outputs;
}

NamedTensors Model::operator()(const NamedTensors& inputs) const {
  return api::call(*this, inputs, nullptr);
}

void api::run(const Model& model, const NamedTensors& inputs, const NamedTensors& outputs,
              const runtime::Model::Receiver& receive) {
  if (runtime::Trace::current() != nullptr) return assign_traced(outputs, model(inputs));
  runtime::Model::Call call(*Access::state(model).function);
  for (const auto& [name, tensor] : inputs) call.add_input(name, Access::handle(tensor));
  for (const auto& [name, tensor] : outputs) call.add_output(name, Access::handle(tensor));
  call.run(receive, nullptr);
}

void Model::run(const NamedTensors& inputs, const NamedTensors& outputs) const {
  api::run(*this, inputs, outputs, {});
}

void Model::run(const NamedTensors& inputs, const NamedTensors&& outputs) const {
  for (const auto& [name, tensor] : outputs) {
    // One handle is the map's, and one that of the list in braces which it was copied from.
    if (api::is_view_held_by(tensor, 2))
      api::refuse_lost_write(fmt::format("the output '{}'", name));
  }
  run(inputs, outputs);
}

NamedTensors Model::run_into(const NamedTensors& inputs, const OutputPlacer& place) const {
  runtime::Trace::forbid("place a model's outputs");
  runtime::Model::Call call(*Access::state(*this).function);
  for (const auto& [name, tensor] : inputs) call.add_input(name, Access::handle(tensor));
  call.place_outputs([&](const std::string& name, const Shape& shape, DType dtype) {
    const std::optional<Tensor> tensor = place(name, shape, dtype);
    return tensor ? Access::handle(*tensor) : nullptr;
  });
  NamedTensors others;
  call.run([&](const std::string& name,
               api::Handle result) { others[name] = Access::wrap(std::move(result)); },
           nullptr);
  return others;
}

void Model::save(const std::string& path, const PlanOptions& options) const {
  encode_model(Access::state(*this), options).write(path);
}

std::string Model::to_bytes(const PlanOptions& options) const {
  return encode_model(Access::state(*this), options).bytes();
}

std::vector<Port> Model::inputs() const {
  return public_ports(Access::state(*this).function->inputs());
}
std::vector<Port> Model::inputs_with_defaults() const {
  return public_ports(Access::state(*this).function->inputs(), true);
}
std::vector<Port> Model::outputs() const {
  return public_ports(Access::state(*this).function->outputs());
}
std::map<std::string, std::string> Model::metadata() const { return Access::state(*this).metadata; }

std::map<std::string, std::string> Model::header() const {
  const api::ModelState& state = Access::state(*this);
  return state.onnx ? state.onnx->header : std::map<std::string, std::string>();
}

const ModelOptions& Model::options() const { return Access::state(*this).options; }

}  // namespace frit
