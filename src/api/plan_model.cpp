#include "api/plan_model.hpp"

#include <algorithm>

#include "compiler/registry.hpp"
#include "compiler/trial.hpp"
#include "ops/shape.hpp"
#include "runtime/executor.hpp"
#include "runtime/staged_program.hpp"
#include "support/error.hpp"
#include "support/scope.hpp"

namespace frit::api {
namespace {

Port port_of(const std::string& name, DType dtype, const ir::Shape& shape) {
  std::vector<Dimension> dimensions;
  for (const ir::Expr& size : shape) dimensions.push_back({size.known().value_or(-1), size->name});
  return {name, dtype, dimensions};
}

std::string listed(const std::vector<Port>& ports) {
  std::string list;
  for (const Port& port : ports) list += fmt::format("{}'{}'", list.empty() ? "" : ", ", port.name);
  return list.empty() ? "none" : list;
}

[[noreturn]] void refuse_names(const NamedTensors& given, const std::vector<Port>& ports,
                               std::string_view kind) {
  for (const auto& entry : given) {
    if (std::ranges::count(ports, entry.first, &Port::name) == 0)
      refuse("the plan has no {0} '{1}'; its {0}s are: {2}", kind, entry.first, listed(ports));
  }
  const auto missing =
      std::ranges::find_if(ports, [&](const Port& port) { return !given.contains(port.name); });
  refuse("the {} '{}' is missing", kind, missing->name);
}

}  // namespace

PlanModel::PlanModel(plan::Contents contents, const std::string& what, ModelOptions& options)
    : contents_(std::move(contents)),
      device_(options.device),
      routine_(contents_.graph,
               {.precision = contents_.precision,
                .fast_math = contents_.fast_math,
                .winograd = contents_.winograd},
               true, contents_.complete_graph),
      inputs_(contents_.inputs.size()),
      targets_(contents_.graph.outputs.size()),
      results_(targets_.size()) {
  if ((options.precision && options.precision != contents_.precision) ||
      (options.fast_math && !contents_.fast_math) || options.tune || options.images ||
      (!options.winograd && contents_.winograd)) {
    refuse(
        "the plan {} is already compiled: its precision and the other options of compiling cannot "
        "change",
        what);
  }
  options.precision = contents_.precision;
  options.fast_math = contents_.fast_math;
  std::map<std::string, Range> dims;
  for (const ir::Expr& symbol : ir::symbols_of({contents_.graph.inputs, {}}))
    dims[symbol->name] = {symbol->low, symbol->high};
  for (const auto& [name, range] : options.dims) {
    if (!dims.contains(name) || range.low < dims[name].low || range.high > dims[name].high) {
      refuse("the plan {} was not compiled for '{}' in {}..{}", what, name, range.low, range.high);
    }
  }
  options.dims.merge(dims);
  load_code(what);
  for (const plan::Contents::Input& input : contents_.inputs)
    state_.push_back(input.state ? Access::handle(upload(*input.state, device_)) : nullptr);
}

void PlanModel::load_code(const std::string& what) {
  const std::shared_ptr<device::Device>& backend = Access::backend(device_);
  const Target& target = backend->target();
  const bool interprets = target.interprets;
  if (!interprets && !can_run(target, contents_.target)) {
    refuse(
        "the plan {} is for {}, and the device {} is {}; choose another device, or compile it "
        "again with `frit compile PLAN --target {}`",
        what, contents_.target, device_.name(), target.name, target.name);
  }
  const CompileRequest request{routine_.options(), contents_.layouts};
  routine_.adopt(contents_.layouts,
                 contents_.code && !interprets
                     ? runtime::instantiate(*contents_.code, backend)
                     : runtime::build_executable(contents_.complete_graph(), backend, request));
  if (!contents_.test || interprets) return;
  trial::Trial trial(contents_.graph, contents_.layouts, backend, contents_.test->symbols,
                     contents_.test->inputs);
  trial.run(*routine_.executable());
  const std::vector<ir::Array> results = trial.outputs();
  for (int o = 0; o < count(results); ++o) {
    const double error = trial::relative_error(results[o], contents_.test->outputs.at(o));
    if (error <= trial::tolerance_for(contents_.graph, contents_.precision)) continue;
    fail("the plan {} failed its self-test on {}: output {} has a relative error of {:.2e}", what,
         device_.description(), o, error);
  }
}

const Handle& PlanModel::fitting(const Tensor& tensor, const ir::Value& node,
                                 const std::string& name, bool defines) {
  const Handle& handle = Access::handle(tensor);
  require_on(device_, handle->device, name, "the plan");
  const ir::Value given = handle->get();
  bool fits = given->dtype == node->dtype && given->rank() == node->rank();
  for (int d = 0; fits && d < node->rank(); ++d) {
    const ir::Expr& size = node->shape[d];
    if (defines && size->op == ir::Op::symbol &&
        symbols_.try_emplace(size->name, -1).first->second < 0)
      symbols_[size->name] = given->shape[d]->low;
    fits = ir::evaluate_size(size, symbols_) == given->shape[d]->low;
  }
  if (!fits) refuse("'{}' must be {}, but is {}", name, ops::describe(node), ops::describe(given));
  return handle;
}

void PlanModel::bind_inputs(const NamedTensors& inputs) {
  for (auto& symbol : symbols_) symbol.second = -1;
  std::size_t used = 0;
  const auto find = [&](const std::string& name) -> const Tensor& {
    const auto found = inputs.find(name);
    if (found == inputs.end()) refuse_names(inputs, this->inputs(), "input");
    ++used;
    return found->second;
  };
  for (int i = 0; i < count(inputs_); ++i) {
    const plan::Contents::Input& input = contents_.inputs[i];
    const Handle& tensor =
        state_[i] ? state_[i]
                  : fitting(find(input.name), contents_.graph.inputs[i], input.name, true);
    inputs_[i] = operand(tensor);
    if (input.updated_by >= 0) targets_[input.updated_by] = tensor;
  }
  for (const plan::Scalars& scalars : contents_.scalars) {
    const Tensor& tensor = find(scalars.name);
    const ir::Value value = operand(Access::handle(tensor));
    const runtime::Storage& storage = *runtime::storage_of(value);
    if (storage.dtype != scalars.dtype || count(storage.shape) != (scalars.length < 0 ? 0 : 1) ||
        (scalars.length >= 0 && storage.shape[0] != scalars.length)) {
      refuse("'{}' must be {}, but is {}", scalars.name, ops::describe(scalars.value()),
             ops::describe(value));
    }
    const bool at_hand =
        Access::backend(Access::handle(tensor)->device)->is_host() && storage.strides.empty();
    scalars.bind(at_hand ? storage.memory.get() : download(storage, tensor.device()).data.get(),
                 symbols_);
  }
  if (used != inputs.size()) refuse_names(inputs, this->inputs(), "input");
}

void PlanModel::bind_outputs(const NamedTensors& outputs) {
  for (const auto& [name, tensor] : outputs) {
    const auto position = std::ranges::find(contents_.outputs, name) - contents_.outputs.begin();
    if (position == count(contents_.outputs)) refuse_names(outputs, this->outputs(), "output");
    targets_[position] = fitting(tensor, contents_.graph.outputs[position], name, false);
  }
}

void PlanModel::release() {
  std::ranges::fill(inputs_, nullptr);
  std::ranges::fill(targets_, nullptr);
  std::ranges::fill(results_, nullptr);
}

void PlanModel::run(const NamedTensors& inputs, const NamedTensors& outputs) {
  const std::scoped_lock lock(mutex_);
  const AtExit releasing([this] { release(); });
  bind_inputs(inputs);
  bind_outputs(outputs);
  routine_.run(device_, inputs_, targets_, symbols_, results_);
}

NamedTensors PlanModel::call(const NamedTensors& inputs, model::Log* log) {
  const std::scoped_lock lock(mutex_);
  const AtExit releasing([this] { release(); });
  bind_inputs(inputs);
  if (log != nullptr)
    log->steps.push_back(
        {log->needs_weights ? contents_.complete_graph() : contents_.graph, nullptr, {}, symbols_});
  if (log != nullptr && !log->run_last) return {};
  routine_.run(device_, inputs_, targets_, symbols_, results_);
  NamedTensors outputs;
  for (int o = 0; o < count(contents_.outputs); ++o)
    outputs[contents_.outputs[o]] = Access::wrap(results_[o]);
  if (log == nullptr) return outputs;
  model::Step& step = log->steps.back();
  step.executable = routine_.executable();
  ir::Values arguments = inputs_;
  for (int o = 0; o < count(results_); ++o)
    arguments.push_back((results_[o] ? results_[o] : targets_[o])->get());
  for (const ir::Value& node : arguments)
    step.arguments.push_back(
        {node->dtype, runtime::storage_of(node)->shape, runtime::storage_of(node)->memory});
  return outputs;
}

std::vector<Port> PlanModel::inputs() const {
  std::vector<Port> ports;
  for (int i = 0; i < count(contents_.inputs); ++i) {
    const ir::Value& node = contents_.graph.inputs[i];
    if (!contents_.inputs[i].state)
      ports.push_back(port_of(contents_.inputs[i].name, node->dtype, node->shape));
  }
  for (const plan::Scalars& scalars : contents_.scalars)
    ports.emplace_back(port_of(scalars.name, scalars.dtype, scalars.shape())).on_host = true;
  return ports;
}

std::vector<Port> PlanModel::outputs() const {
  std::vector<Port> ports;
  for (const std::string& name : contents_.outputs) {
    const ir::Value& node = contents_.graph.outputs[ports.size()];
    ports.push_back(port_of(name, node->dtype, node->shape));
  }
  return ports;
}

Saved PlanModel::describe() {
  const std::scoped_lock lock(mutex_);
  Saved saved{device_, contents_};
  saved.contents.graph = contents_.complete_graph();
  for (int i = 0; i < count(state_); ++i) {
    if (state_[i]) saved.contents.inputs[i].state = download(Access::wrap(state_[i]));
  }
  return saved;
}

}  // namespace frit::api
