#include "runtime/model.hpp"

#include <algorithm>
#include <functional>

#include "compiler/registry.hpp"
#include "compiler/trial.hpp"
#include "interpret/strided.hpp"
#include "runtime/evaluate.hpp"
#include "runtime/stream.hpp"
#include "support/error.hpp"

namespace frit::runtime {
namespace {

Port port_for(const std::string& name, DType dtype, const ir::Shape& shape) {
  std::vector<PortSize> sizes;
  for (const ir::Expr& size : shape) {
    sizes.push_back({size.known().value_or(-1), size->name.starts_with('#') ? "" : size->name});
    if (!size.known()) sizes.back().range.emplace(size->low, size->high);
  }
  return {name, dtype, sizes};
}

bool fits_shared_memory(const plan::Plan& code, const Target& target) {
  return target.is_cpu || std::ranges::all_of(plan::lists_of(code), [&](const plan::Plan& list) {
           return std::ranges::all_of(list.launches, [&](const device::Launch& launch) {
             return launch.shared_bytes <= target.shared_bytes;
           });
         });
}

/// The plan's own code, or null if its graph must be compiled again. Refuses a plan for another
/// kind of device.
const plan::Plan* code_for(const device::Device& device, const plan::Contents& plan,
                           const std::string& what) {
  const Target& target = device.target();
  if (target.interprets) return nullptr;
  if (can_run(target, plan.target))
    return plan.code && fits_shared_memory(*plan.code, target) ? &*plan.code : nullptr;
  const Backend& backend = backend_for(target);
  if (backend.recompiles(target, plan.target)) return nullptr;
  refuse(
      "the plan {} is for {}, and the device {} is {}; choose another device, or compile it again "
      "with `frit compile PLAN {}`",
      what, plan.target, device.name(), target.name,
      backend.find_target(target.name) ? "--target " + target.name : "--device " + device.name());
}

void run_self_test(const plan::Contents& plan, const plan::SelfTest& test,
                   plan::Executable& executable, const std::shared_ptr<device::Device>& device,
                   const std::string& what) {
  trial::Trial memory(plan.graph, plan.layouts, device, test.symbols, test.inputs);
  memory.run(executable);
  const std::vector<ir::Array> results = memory.outputs();
  for (int o = 0; o < count(results); ++o) {
    const double error = trial::relative_error(results[o], test.outputs.at(o));
    if (error <= trial::tolerance_for(plan.graph, plan.options)) continue;
    fail("the plan {} failed its self-test on {}: output {} has a relative error of {:.2e}", what,
         device->description(), o, error);
  }
}

bool has_symbols(const ir::Shape& shape) {
  return std::ranges::any_of(shape, [](const ir::Expr& size) { return !size.known(); });
}

bool is_strided(const Handle& tensor) {
  return tensor->wraps() && !tensor->share()->strides.empty();
}

// On the host, these two copy with no kernel, which each new shape would have to compile.

Share dense_copy(const Handle& tensor) {
  if (!tensor->stream->device->is_host()) return dense(tensor);
  const Share from = tensor->share();
  const ir::Array copy =
      interpret::read_strided(from->memory.get(), from->dtype, from->shape, from->strides);
  return Share(Storage{std::const_pointer_cast<std::byte>(copy.data),
                       copy.dtype,
                       copy.shape,
                       {},
                       {0, copy.bytes()}});
}

void copy_into(const Handle& tensor, const Handle& result) {
  device::Device& device = *tensor->stream->device;
  if (!tensor->wraps() || tensor->share()->image || (is_strided(tensor) && !device.is_host()))
    return assign(tensor, result->value());
  if (tensor->share().has_lazy_readers()) detach_readers(tensor);
  const Share from = result->share(), to = tensor->share();
  from->doubt.settle();
  if (from->extent.end == 0) return;
  if (to->strides.empty())
    return device.copy(to->memory.get(), from->memory.get(), from->extent.end);
  interpret::write_strided(to->memory.get(), to->strides, {from->dtype, from->shape, from->memory});
}

/// Whether two tensors wrap memory from the same address on.
bool start_alike(const Handle& a, const Handle& b) {
  return a && b && a->wraps() && b->wraps() && a->share()->memory == b->share()->memory;
}

}  // namespace

ir::Value next_serial(const ir::Value& serial) {
  return ir::pointwise(ir::Op::add, {serial, ir::formula({}, ir::number(u64, 1))});
}

Model::Model(std::shared_ptr<Stream> stream, CompileOptions options, Ports inputs, Ports outputs,
             Source source)
    : stream_(std::move(stream)),
      function_(std::move(options), Function::Kind::model),
      inputs_(std::move(inputs)),
      outputs_(std::move(outputs)),
      source_(std::move(source)) {
  const std::uint64_t zero = 0;
  if (source_.numbers_calls)
    serial_ = std::make_shared<TensorState>(
        stream_, Share(upload(*stream_->device, ir::Array::copy_of(u64, {}, &zero))));
}

Model::Model(std::shared_ptr<Stream> stream, const plan::Contents& plan, const std::string& what)
    : Model(std::move(stream), plan.options, {}, {}, {}) {
  const std::shared_ptr<device::Device>& device = stream_->device;
  const plan::Plan* code = code_for(*device, plan, what);
  Segment only{.routine = function_.make_routine(device, plan.graph,
                                                 {.complete_graph = plan.complete_graph}),
               .names = plan.outputs};
  const auto executable = only.routine->load(plan.layouts, code);
  if (plan.test && !device->target().interprets)
    run_self_test(plan, *plan.test, *executable, device, what);
  for (const plan::Contents::Input& input : plan.inputs) {
    const ir::Node& node = *plan.graph.inputs[only.reads.emplace_back(count(inputs_))];
    Port& port = inputs_.emplace_back(port_for(input.name, node.dtype, node.shape));
    if (input.state)
      port.state = std::make_shared<TensorState>(stream_, Share(upload(*device, *input.state)));
    port.updated_by = input.updated_by;
    if (port.updated_by >= 0) function_.note_state();
  }
  for (const plan::Scalars& scalars : plan.scalars)
    inputs_.emplace_back(port_for(scalars.name, scalars.dtype, scalars.shape())).scalars = scalars;
  for (const std::string& name : plan.outputs) {
    const ir::Node& node = *plan.graph.outputs[outputs_.size()];
    outputs_.push_back(port_for(name, node.dtype, node.shape));
  }
  plan_ = std::make_shared<SegmentTree>(function_, std::move(only));
}

std::shared_ptr<SegmentTree> Model::specialize(const Binding& binding) {
  if (plan_) return plan_;
  return function_.specialize<SegmentTree>(binding.signature, [&] {
    ir::Values nodes = input_nodes(inputs_, binding);
    if (source_.numbers_calls) nodes.push_back(ir::input(u64, {}));
    return std::make_shared<SegmentTree>(
        binding.signature, function_, nodes, source_.tracer(binding.counts),
        // The sides of an image are a part of the code that reads it.
        binding.has_images || function_.options().images ||
            stream_->device->target().prefers_images);
  });
}

std::map<std::string, ir::Value> Model::trace(ir::Values inputs, const std::vector<int>& counts,
                                              const ir::Value& serial) const {
  if (source_.numbers_calls) inputs.push_back(serial);
  return source_.tracer(counts)(inputs);
}

std::pair<std::map<std::string, ir::Value>, ir::Values> Model::trace_whole(
    ir::Values inputs, const std::vector<int>& counts, const ir::Value& serial) const {
  ops::Tracing tracing(
      {},
      ops::Oracle::refusing("a rank, an axis, a sequence or another constant of the model depends "
                            "on the values or the open sizes of its inputs, so it cannot be one "
                            "plan"));
  std::map<std::string, ir::Value> outputs = trace(std::move(inputs), counts, serial);
  return {std::move(outputs), tracing.take_effects()};
}

Model::Call::~Call() {
  frame_->inputs.clear();
  frame_->outputs.clear();
  frame_->binding.inputs.clear();
  frame_->segments.registers.clear();
  frame_->segments.arguments.release();
}

void Model::Call::add_input(std::string_view name, const Handle& tensor) {
  frame_->inputs.emplace_back(name, tensor);
}

void Model::Call::add_output(std::string_view name, const Handle& tensor) {
  frame_->outputs.emplace_back(name, tensor);
}

const Binding& Model::Call::bind() {
  bind_ports(model_.inputs_, *model_.stream_, frame_->inputs, frame_->binding,
             frame_->segments.arguments.symbols);
  return frame_->binding;
}

// Code is compiled for particular strides, and strides tend to change with sizes. So where one
// compilation must serve many sizes, a strided tensor is copied on its way in or out. The exception
// is an input and an output in one place: a cache that grows within its buffer keeps its strides.

void Model::Call::load_registers() {
  const Binding& binding = frame_->binding;
  std::vector<Handle>& registers = frame_->segments.registers;
  if (std::ranges::any_of(binding.inputs, &TensorState::is_lazy)) evaluate_operands(binding.inputs);
  for (int p = 0; p < count(model_.inputs_); ++p) {
    for (int i = 0; i < binding.counts[p]; ++i) {
      Handle& tensor = registers.emplace_back(operand(binding.inputs[registers.size()]));
      const auto extends = [&](const auto& output) { return start_alike(tensor, output.second); };
      if (!model_.plan_ && is_strided(tensor) && has_open_size(model_.inputs_[p]) &&
          std::ranges::none_of(frame_->outputs, extends))
        tensor = std::make_shared<TensorState>(model_.stream_, dense_copy(tensor));
    }
  }
  if (!model_.serial_) return;
  const std::scoped_lock lock(model_.numbering_);
  registers.push_back(std::make_shared<TensorState>(model_.stream_, model_.serial_->share()));
  assign(model_.serial_, next_serial(registers.back()->value()));
}

Handle Model::Call::ask_for_target(const Segment& last, int output) {
  const ir::Node& node = *last.routine->graph().outputs[output];
  const Shape shape = ir::evaluate_shape(node.shape, frame_->segments.arguments.symbols);
  // The run itself refuses inputs that are so small.
  if (std::ranges::any_of(shape, [](int64_t size) { return size < 0; })) return nullptr;
  return place_(last.names[output], shape, node.dtype);
}

void Model::Call::add_late_target(const Segment& last, int output, const Handle& tensor) {
  tensor->require_mutable();
  if (tensor->wraps()) require_writable(*tensor->share());
  for (const auto& [name, other] : frame_->outputs) {
    if (name != last.names[output] && other->wraps() && tensor->wraps())
      require_apart(*tensor->share(), *other->share());
  }
  late_targets_.emplace_back(output, tensor);
}

void Model::Call::bind_targets(const Segment& last) {
  Arguments& arguments = frame_->segments.arguments;
  for (int o = 0; place_ && o < count(last.names); ++o) {
    if (last.routine->is_late(o)) continue;
    if (const Handle tensor = ask_for_target(last, o)) add_output(last.names[o], tensor);
  }
  arguments.targets.resize(last.routine ? last.routine->graph().outputs.size() : 0);
  for (const auto& [name, tensor] : frame_->outputs) {
    const int output = static_cast<int>(std::ranges::find(last.names, name) - last.names.begin());
    if (output == count(last.names))
      refuse("the model has no output '{}'; its outputs are: {}", name, quoted_list(last.names));
    const ir::Value& node = last.routine->graph().outputs[output];
    const bool is_late = last.routine->is_late(output);
    if (!is_late) check_output(name, *model_.stream_, tensor, node, arguments.symbols);
    if (is_late ||
        (!model_.plan_ && is_strided(tensor) && has_symbols(node->shape) &&
         std::ranges::none_of(frame_->binding.inputs, std::bind_front(start_alike, tensor)))) {
      add_late_target(last, output, tensor);
    } else {
      arguments.targets[output] = tensor;
    }
  }
  // Only a plan has such ports, and its first ports are its graph's inputs.
  for (int p = 0; p < count(model_.inputs_); ++p) {
    if (const int output = model_.inputs_[p].updated_by; output >= 0)
      arguments.targets[output] = frame_->binding.inputs[p];
  }
}

void Model::Call::fill_late_targets(const Segment& last) {
  Arguments& arguments = frame_->segments.arguments;
  for (int o = 0; place_ && o < count(last.names); ++o) {
    if (!last.routine->is_late(o)) continue;
    const Handle tensor = ask_for_target(last, o);
    if (!tensor) continue;
    add_late_target(last, o, tensor);
    add_output(last.names[o], tensor);
  }
  for (const auto& [output, tensor] : late_targets_) {
    check_output(last.names[output], *model_.stream_, tensor, last.routine->graph().outputs[output],
                 arguments.symbols);
  }
  for (const auto& [output, tensor] : late_targets_)
    copy_into(tensor, std::exchange(arguments.results[output], nullptr));
}

void Model::Call::run(const Receiver& receive, CallLog* log) {
  const std::shared_ptr<SegmentTree> tree = model_.specialize(bind());
  SegmentCall& call = frame_->segments;
  if (!call.stream) call.stream = model_.stream_;
  call.log = log;
  load_registers();
  const std::shared_ptr<const Segment> last = tree->advance(call);
  bind_targets(*last);
  call.run(*last);
  std::vector<Handle>& results = call.arguments.results;
  fill_late_targets(*last);
  for (int o = 0; receive && o < std::min(count(results), count(last->names)); ++o) {
    if (results[o]) receive(last->names[o], std::move(results[o]));
  }
}

}  // namespace frit::runtime
