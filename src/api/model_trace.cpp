// Makes an ONNX model a part of a jit function.
#include <algorithm>

#include "api/model.hpp"
#include "ops/views.hpp"
#include "runtime/trace.hpp"
#include "support/error.hpp"

namespace frit::api {
namespace {

void require_same_options(const ModelState& model, const CompileOptions& outer) {
  const ModelOptions& options = model.options;
  if (model.plan)
    refuse(
        "a plan is already compiled, and cannot be a part of a jit function; load the ONNX model "
        "instead");
  if (!options.winograd && outer.winograd)
    refuse(
        "inside jit a model is compiled with the function's options; turn winograd off for jit "
        "too");
  if (options.precision && options.precision != outer.precision) {
    refuse(
        "inside jit a model is compiled with the function's options; give jit the precision {} too",
        name_of(*options.precision));
  }
}

/// The binder of ports knows only numbers. This checks the sizes that ports declare against open
/// ones, and gives the binder tensors with numbers that pass.
class StandIns {
 public:
  explicit StandIns(const runtime::Ports& ports) : ports_(ports) {}

  Handle add(const std::string& name, const Tensor& tensor) {
    const ir::Value value = value_of(tensor);
    ir::Shape shape = value->shape, numbers;
    for (const ir::Expr& size : shape) numbers.emplace_back(size.known().value_or(0));
    const auto port = std::ranges::find(ports_, name, &runtime::Port::name);
    if (port != ports_.end() && port->shape && port->shape->size() == shape.size()) {
      for (int axis = 0; axis < count(shape); ++axis) {
        const runtime::PortSize& declared = (*port->shape)[axis];
        if (declared.size >= 0 && !shape[axis].known()) {
          if (!ops::same_size(shape[axis], declared.size)) {
            refuse("axis {} of the input '{}' must have the size {}, but that is {}", axis, name,
                   declared.size, pinned(shape[axis]));
          }
          numbers[axis] = shape[axis] = declared.size;
        } else if (declared.size < 0 && declared.range) {
          require_range(name, declared.name, *declared.range, shape[axis]);
          numbers[axis] = declared.range->first;
        }
      }
    }
    Handle stand_in = std::make_shared<runtime::TensorState>(Access::handle(tensor)->stream,
                                                             ops::full(numbers, value->dtype, 0));
    values_[stand_in] = ops::conform(value, shape);
    return stand_in;
  }

  [[nodiscard]] const ir::Value& value_for(const Handle& stand_in) const {
    return values_.at(stand_in);
  }

 private:
  void require_range(const std::string& input, const std::string& name,
                     std::pair<int64_t, int64_t> range, const ir::Expr& size) {
    const auto [low, high] = range;
    if (!ops::Tracing::expect(ir::less_equal(low, size) & ir::less_equal(size, high))) {
      refuse("'{}' is {} in the input '{}', outside its range {}..{}", name, pinned(size), input,
             low, high);
    }
    const ir::Expr& first = ranged_.try_emplace(name, size).first->second;
    if (!ops::same_size(first, size))
      refuse("'{}' is {} in the input '{}', but {} elsewhere", name, pinned(size), input,
             pinned(first));
  }

  const runtime::Ports& ports_;
  std::map<Handle, ir::Value> values_;
  std::map<std::string, ir::Expr> ranged_;
};

}  // namespace

NamedTensors trace_call(const ModelState& model, const NamedTensors& inputs) {
  runtime::Trace& trace = *runtime::Trace::current();
  runtime::Model& function = *model.function;
  require_same_options(model, trace.options());
  StandIns stand_ins(function.inputs());
  runtime::Model::Call call(function);
  for (const auto& [name, tensor] : inputs) call.add_input(name, stand_ins.add(name, tensor));
  const runtime::Binding& binding = call.bind();
  ir::Values values;
  for (const Handle& tensor : binding.inputs) values.push_back(stand_ins.value_for(tensor));
  const Handle& counter = function.serial();
  const ir::Value serial = counter ? value_of(Access::wrap(counter)) : nullptr;
  NamedTensors outputs;
  for (const auto& [name, value] : function.trace(values, binding.counts, serial))
    outputs[name] = Access::wrap(value, model.options.device);
  ops::Tracing::set_subject("jit");
  if (counter) trace.assign(counter, runtime::next_serial(serial));
  return outputs;
}

}  // namespace frit::api
