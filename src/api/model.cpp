#include <cstring>

#include "api/plan_model.hpp"
#include "runtime/runner.hpp"
#include "runtime/trace.hpp"
#include "support/error.hpp"
#include "support/file.hpp"
#include "support/memory.hpp"

namespace frit {

/// It has one of `runner` and `plan`.
struct Model::State {
  ModelOptions options;
  std::unique_ptr<model::Runner> runner;
  std::unique_ptr<api::PlanModel> plan;
  Tensor serial;  ///< numbers the calls of a random model inside jit
};

using api::Access;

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

NamedTensors trace_call(const Model& model, const NamedTensors& inputs,
                        const runtime::Trace& trace) {
  const auto& [options, runner, plan, serial] = Access::state(model);
  if (plan)
    refuse(
        "a plan is already compiled, and cannot be a part of a jit function; load the ONNX model "
        "instead");
  if (!options.winograd && trace.options().winograd)
    refuse(
        "inside jit a model is compiled with the function's options; turn winograd off for jit "
        "too");
  if (options.precision && options.precision != trace.options().precision) {
    refuse(
        "inside jit a model is compiled with the function's options; give jit the precision {} too",
        name_of(*options.precision));
  }
  std::map<std::string, ir::Value> values;
  for (const auto& [name, tensor] : inputs) values[name] = api::value_of(tensor);
  const bool random = runner->model().random;
  NamedTensors outputs;
  for (const auto& [name, value] : runner->import(values, random ? api::value_of(serial) : nullptr))
    outputs[name] = Access::wrap(value, options.device);
  if (random) serial.assign(serial + 1);
  return outputs;
}

api::Saved describe(const Model& model) {
  runtime::Trace::forbid("save a plan");
  const auto& [options, runner, plan, serial] = Access::state(model);
  if (plan) return plan->describe();
  api::Saved saved{
      options.device,
      {options.precision, options.fast_math, runner->model().metadata, options.winograd},
      options.tune,
      options.progress,
      options.images};
  plan::Contents& contents = saved.contents;
  const std::map<std::string, ir::Value> inputs = runner->declared_inputs();
  for (const Port& port : model.inputs()) {
    contents.inputs.push_back({port.name});
    contents.graph.inputs.push_back(inputs.at(port.name));
  }
  const ir::Value calls = ir::input(u64, {});
  std::map<std::string, ir::Value> outputs = runner->import(inputs, calls);
  const auto add_output = [&](const auto& entry) {
    contents.outputs.push_back(entry.key());
    contents.graph.outputs.push_back(entry.mapped());
  };
  for (const Port& port : model.outputs()) {
    if (outputs.contains(port.name)) add_output(outputs.extract(port.name));
  }
  while (!outputs.empty()) add_output(outputs.extract(outputs.begin()));
  if (runner->model().random) {
    contents.inputs.push_back({"", count(contents.graph.outputs), api::download(serial)});
    contents.graph.inputs.push_back(calls);
    contents.graph.outputs.push_back(
        ir::pointwise(ir::Op::add, {calls, ir::formula({}, ir::number(u64, 1))}));
  }
  return saved;
}

}  // namespace

Model Access::wrap(std::shared_ptr<const onnx::Model> source, const ModelOptions& options) {
  runtime::Trace::forbid("load a model");
  Model model;
  model.state_ = std::make_shared<Model::State>(Model::State{options});
  const CompileOptions compiling{options.precision, options.fast_math, options.winograd,
                                 options.images,    options.tune,      options.progress};
  model.state_->runner = std::make_unique<model::Runner>(std::move(source), backend(options.device),
                                                         compiling, options.dims);
  model.state_->serial = zeros({}, u64, options.device);
  return model;
}

Model Access::wrap(std::shared_ptr<const std::byte> plan, std::size_t bytes,
                   const std::string& what, const ModelOptions& options) {
  runtime::Trace::forbid("load a model");
  Model model;
  model.state_ = std::make_shared<Model::State>(Model::State{options});
  model.state_->plan =
      std::make_unique<PlanModel>(plan::decode(plan, bytes, what), what, model.state_->options);
  return model;
}

Model::State& Access::state(const Model& model) {
  if (!model.state_) refuse("the Model was moved from");
  return *model.state_;
}

model::Runner& Access::runner(const Model& model) {
  if (!state(model).runner) refuse("this needs an ONNX model, not a plan");
  return *state(model).runner;
}

const CompileOptions& api::compile_options(const Model& model) {
  const auto& state = Access::state(model);
  return state.plan ? state.plan->options() : state.runner->options();
}

NamedTensors api::call(const Model& model, const NamedTensors& inputs, model::Log* log) {
  const auto& state = Access::state(model);
  const runtime::Trace* trace = runtime::Trace::current();
  if (state.plan && trace == nullptr) return state.plan->call(inputs, log);
  const Device& device = state.options.device;
  std::vector<Tensor> all;
  for (const auto& [name, tensor] : inputs) {
    require_on(device, tensor.device(), fmt::format("the input '{}'", name), "the model");
    all.push_back(tensor);
  }
  if (trace != nullptr) return trace_call(model, inputs, *trace);
  eval_operands(all);
  model::NamedResidents residents;
  for (const auto& [name, tensor] : inputs) residents[name] = resident_of(tensor);
  NamedTensors outputs;
  for (const auto& [name, resident] : state.runner->run(residents, log))
    outputs[name] = Access::wrap(bound_input(resident), device);
  return outputs;
}

NamedTensors Model::operator()(const NamedTensors& inputs) const {
  return api::call(*this, inputs, nullptr);
}

void Model::run(const NamedTensors& inputs, const NamedTensors& outputs) const {
  if (Access::state(*this).plan && runtime::Trace::current() == nullptr)
    return state_->plan->run(inputs, outputs);
  const NamedTensors results = (*this)(inputs);
  for (const auto& [name, tensor] : outputs) {
    if (!results.contains(name)) refuse("the model has no output '{}'", name);
    if (tensor.shape() != results.at(name).shape()) {
      refuse("the output '{}' has the shape {}, not {}", name,
             ir::to_string(ir::to_shape(results.at(name).shape())),
             ir::to_string(ir::to_shape(tensor.shape())));
    }
  }
  for (const auto& [name, tensor] : outputs) tensor.assign(results.at(name));
}

void Model::save(const std::string& path, const PlanOptions& options) const {
  api::encode(describe(*this), options).write(path);
}

std::string Model::to_bytes(const PlanOptions& options) const {
  return api::encode(describe(*this), options).bytes();
}

std::vector<Port> Model::inputs() const {
  return Access::state(*this).plan ? state_->plan->inputs()
                                   : public_ports(state_->runner->model().graph.inputs);
}

std::vector<Port> Model::outputs() const {
  return Access::state(*this).plan ? state_->plan->outputs()
                                   : public_ports(state_->runner->model().graph.outputs);
}

std::map<std::string, std::string> Model::metadata() const {
  return Access::state(*this).plan ? state_->plan->contents().metadata
                                   : state_->runner->model().metadata;
}

const ModelOptions& Model::options() const { return Access::state(*this).options; }

Model load(const std::string& path, const ModelOptions& options) {
  const auto file = std::make_shared<const MappedFile>(path);
  const std::string_view bytes = file->bytes();
  if (!plan::is_plan(bytes)) return Access::wrap(onnx::read_model(path), options);
  return Access::wrap({file, reinterpret_cast<const std::byte*>(bytes.data())}, bytes.size(),
                      fmt::format("'{}'", path), options);
}

Model load_from_memory(std::string_view bytes, const ModelOptions& options) {
  if (!plan::is_plan(bytes)) return Access::wrap(onnx::parse_model(std::string(bytes)), options);
  const std::shared_ptr<std::byte> copy = allocate_host(static_cast<int64_t>(bytes.size()));
  std::memcpy(copy.get(), bytes.data(), bytes.size());
  return Access::wrap(copy, bytes.size(), "in memory", options);
}

}  // namespace frit
