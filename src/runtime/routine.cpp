#include "runtime/routine.hpp"

#include <algorithm>
#include <unordered_set>

#include "ir/advances.hpp"
#include "runtime/evaluate.hpp"
#include "runtime/stream.hpp"
#include "support/error.hpp"
#include "support/scope.hpp"

namespace frit::runtime {
namespace {

constexpr std::size_t most_layouts = 16;

/// What `value` pads at its ends, or else itself. The padding of a cache that has room is empty.
ir::Value unpadded(const ir::Value& value) {
  const bool pads = value && value->primitive == ir::Primitive::view &&
                    value->view.indices == ir::axes_of(value->shape);
  return pads ? value->inputs[0] : value;
}

/// Whether each element of `a` lies where `b` has the same indices. `b` may have more, as a cache
/// has that grows within its buffer.
bool places_agree(const Storage& a, const Storage& b) {
  if (a.memory != b.memory || a.dtype != b.dtype || a.shape.size() != b.shape.size()) return false;
  int64_t dense_a = 1, dense_b = 1;
  for (int d = count(a.shape) - 1; d >= 0; --d) {
    const int64_t stride_a = a.strides.empty() ? dense_a : a.strides[d];
    const int64_t stride_b = b.strides.empty() ? dense_b : b.strides[d];
    if (a.shape[d] > 1 && (b.shape[d] < a.shape[d] || stride_a != stride_b)) return false;
    dense_a *= a.shape[d];
    dense_b *= b.shape[d];
  }
  return true;
}

}  // namespace

Routine::Routine(Function& function, std::shared_ptr<Workspace> workspace, ir::Graph graph,
                 Traits traits)
    : function_(function),
      workspace_(std::move(workspace)),
      device_(*workspace_->memory->device),
      is_host_(device_.is_host()),
      graph_(std::move(graph)),
      traits_(std::move(traits)),
      late_(ir::late_outputs(graph_)),
      plans_(most_layouts) {
  const ir::Values nodes =
      ir::topological_order(ir::roots_of({{}, graph_.outputs, graph_.effects}));
  const std::unordered_set<ir::Value> used(nodes.begin(), nodes.end());
  for (const ir::Value& input : graph_.inputs) reads_.push_back(used.contains(input));
  for (const auto& entry : traits_.weights) reads_[entry.first] = false;
  for (const ir::Value& output : graph_.outputs) {
    const auto input = std::ranges::find(graph_.inputs, unpadded(ir::updated_input(output)));
    updates_.push_back(
        input == graph_.inputs.end() ? -1 : static_cast<int>(input - graph_.inputs.begin()));
  }
  // Once such a call is queued, its state is replaced whatever its checks find. Any other may fail
  // halfway, and must then have its old state.
  if (function.kind() == Function::Kind::jit && !is_host_ && !device_.target().prefers_images &&
      !function.options().images && graph_.effects.empty() && !ir::has_control(graph_))
    advances_ = ir::advanced_inputs(graph_);
}

CompileRequest Routine::request(ir::Layouts layouts) const {
  return {.options = function_.options(),
          .layouts = std::move(layouts),
          .shares_weights = traits_.shares_weights,
          .assumptions = traits_.assumptions};
}

ir::Layouts Routine::latest_layouts() {
  const std::shared_ptr<Compiled> latest = plans_.newest();
  return latest ? latest->layouts : ir::Layouts(reads_.size() + updates_.size());
}

std::shared_ptr<Routine::Compiled> Routine::find(const ir::Layouts& layouts, bool wide) {
  return plans_.find([&](const Compiled& compiled) {
    if (compiled.wide != wide) return false;
    for (int i = 0; i < count(compiled.layouts); ++i) {
      if ((i >= count(reads_) || reads_[i]) && !compiled.layouts[i].admits(layouts[i]))
        return false;
    }
    return true;
  });
}

std::shared_ptr<plan::Executable> Routine::load(const ir::Layouts& layouts, const plan::Plan* plan,
                                                bool wide) {
  const std::scoped_lock lock(compiling_);
  if (const std::shared_ptr<Compiled> known = find(layouts, wide)) return known->executable;
  CompileRequest asked = request(layouts);
  asked.wide_indices = wide;
  const auto compiled = std::make_shared<Compiled>(Compiled{
      layouts,
      plan != nullptr ? instantiate(*plan, workspace_->memory)
      : traits_.code  ? traits_.code->build(graph_, traits_.weights, workspace_->memory, asked)
                      : build_executable(complete_graph(), workspace_->memory, asked),
      wide});
  return plans_.add(compiled, [](const Compiled& /*other*/) { return false; })->executable;
}

void Routine::bind(Frame& frame, int position, Share elements) const {
  ir::Layout& layout = frame.layouts[position];
  layout.strides.clear();
  layout.alignment = ir::full_alignment;
  layout.replaces = -1;
  layout.overlaps = false;
  layout.image = elements && elements->image;
  std::byte* address = frame.addresses[position] = elements ? elements->memory.get() : nullptr;
  if (!elements) return;
  if (!elements->strides.empty()) layout.strides = elements->strides;
  if (!is_host_ && reinterpret_cast<std::uintptr_t>(address) % ir::full_alignment != 0)
    layout.alignment = static_cast<int>(size_of(elements->dtype));
  frame.elements[position] = std::move(elements);
}

int Routine::replaced_input(const Arguments& arguments, int output, bool may_advance) const {
  const Handle& target = arguments.targets[output];
  if (!target || target->wraps()) return -1;
  const auto is_target = [&](int input) { return input >= 0 && arguments.inputs[input] == target; };
  if (is_target(updates_[output])) return updates_[output];
  if (!may_advance) return -1;
  const auto found = std::ranges::find_if(advances_[output], is_target);
  return found == advances_[output].end() ? -1 : *found;
}

Share Routine::allocate_output(Frame& frame, int output, const ir::SymbolValues& symbols) const {
  const ir::Node& node = *graph_.outputs[output];
  frame.shape.clear();
  for (const ir::Expr& size : node.shape) {
    if (frame.shape.emplace_back(ir::evaluate_size(size, symbols)) < 0)
      refuse("the inputs are too small: the size {} is negative", to_string(size));
  }
  return workspace_->keeps_results ? frame.results.take(device_, output, node.dtype, frame.shape)
                                   : Share(allocate_storage(device_, node.dtype, frame.shape));
}

void Routine::note_overlaps(Frame& frame, int output) const {
  const int inputs = count(reads_);
  const Storage& written = *frame.elements[inputs + output];
  ir::Layout& layout = frame.layouts[inputs + output];
  for (int i = 0; i < inputs; ++i) {
    const Share& read = frame.elements[i];
    if (!read || !may_collide(*read, written)) continue;
    const bool same = places_agree(*read, written);
    layout.overlaps = layout.overlaps || !same || layout.replaces >= 0;
    layout.replaces = layout.overlaps ? -1 : i;
  }
  for (int earlier = 0; earlier < output; ++earlier) {
    if (!late_[earlier]) require_apart(written, *frame.elements[inputs + earlier]);
  }
}

void Routine::bind(Frame& frame, const Arguments& arguments) const {
  const int inputs = count(reads_), outputs = count(updates_);
  frame.elements.resize(inputs + outputs);
  frame.addresses.resize(inputs + outputs);
  // Shrinking would free the memory of the strides.
  if (count(frame.layouts) < inputs + outputs) frame.layouts.resize(inputs + outputs);
  for (int i = 0; i < inputs; ++i)
    bind(frame, i, reads_[i] ? arguments.inputs[i]->share() : Share());
  // A call that writes wrapped memory waits for its checks, and assigns nothing if one fails.
  const bool may_advance =
      !advances_.empty() && std::ranges::none_of(arguments.targets, [](const Handle& target) {
        return target && target->wraps();
      });
  for (int o = 0; o < outputs; ++o) {
    const Handle& target = arguments.targets[o];
    if (late_[o]) {
      FRIT_ASSERT(!target);
      bind(frame, inputs + o, {});
    } else if (const int input = replaced_input(arguments, o, may_advance); input >= 0) {
      // The call gives up its claim as a reader of this input. If it reads the same elements as
      // another input too, that claim remains, and the update goes to a copy.
      frame.elements[input] = {};
      bind(frame, inputs + o, target->writable());
      bind(frame, input, frame.elements[inputs + o]);
      frame.layouts[inputs + o].replaces = input;
    } else if (target && target->wraps()) {
      bind(frame, inputs + o, target->share());
      require_writable(*frame.elements[inputs + o]);
      note_overlaps(frame, o);
    } else {
      bind(frame, inputs + o, allocate_output(frame, o, arguments.symbols));
    }
  }
}

void Routine::submit(plan::Executable& executable, Frame& frame, ir::SymbolValues& symbols) const {
  if (graph_.effects.empty()) return executable.run(frame.addresses, symbols);
  const auto allocate = [&] {
    for (int o = 0; o < count(late_); ++o) {
      if (late_[o]) bind(frame, count(reads_) + o, allocate_output(frame, o, symbols));
    }
  };
  executable.run_and_bind(frame.addresses, symbols, std::cref(allocate));
}

void Routine::launch_and_check(plan::Executable& executable, Frame& frame,
                               ir::SymbolValues& symbols) const {
  if (!executable.checks()) return submit(executable, frame, symbols);
  int64_t status = 0;
  if (!frame.status) frame.status = device_.allocate(sizeof(status));
  frame.addresses.push_back(frame.status.get());
  submit(executable, frame, symbols);
  device_.download(&status, frame.status.get(), sizeof(status));
  if (status != 0) throw IndexError(ir::explain_status(status, *executable.checks(), symbols));
}

void Routine::launch(plan::Executable& executable, Frame& frame, Stream& stream,
                     Arguments& arguments) const {
  if (is_host_) return launch_and_check(executable, frame, arguments.symbols);
  const std::span inputs = std::span(frame.elements).first(reads_.size());
  const std::span outputs = std::span(frame.elements).subspan(reads_.size());
  const bool has_doubts =
      std::ranges::any_of(inputs, [](const Share& input) { return input && input->doubt; });
  // frit never sees other code read wrapped memory, so it must know now. So must plain evaluation,
  // where a failed `x[i] = value` leaves `x` as it was.
  // A run that waits for the device anyway must not decide anything on a wrong input.
  const bool waits =
      (executable.checks() && !workspace_->keeps_results) || executable.waits() ||
      std::ranges::any_of(outputs, [](const Share& out) { return out && out->wrapped; });
  if (waits || (!has_doubts && !executable.checks())) {
    for (const Share& input : inputs) {
      if (input) input->doubt.settle();
    }
    launch_and_check(executable, frame, arguments.symbols);
    for (const Share& output : outputs) {
      if (output->doubt) output->doubt = {};
    }
    return;
  }
  Verdicts::Entry entry(stream.verdicts);
  for (const Share& input : inputs) {
    if (input) entry.inherit(input->doubt);
  }
  if (executable.checks()) frame.addresses.push_back(entry.address());
  submit(executable, frame, arguments.symbols);
  if (executable.checks()) entry.commit(executable.checks(), arguments.symbols);
  for (int o = 0; o < count(outputs); ++o) {
    outputs[o]->doubt = entry.doubt();
    outputs[o]->doubt.lapses = arguments.targets[o] != nullptr;
  }
}

void Routine::deliver(Frame& frame, const std::shared_ptr<Stream>& stream,
                      Arguments& arguments) const {
  arguments.results.resize(updates_.size());
  for (int o = 0; o < count(updates_); ++o) {
    Share& elements = frame.elements[reads_.size() + o];
    if (const Handle& target = arguments.targets[o]; !target) {
      arguments.results[o] = workspace_->keeps_results
                                 ? frame.results.make_tensor(stream, std::move(elements))
                                 : std::make_shared<TensorState>(stream, std::move(elements));
    } else if (!target->wraps()) {
      target->set(std::move(elements));
    }
  }
}

bool Routine::try_run(Frame& frame, const std::shared_ptr<Stream>& stream, Arguments& arguments,
                      RunRecord* record, bool wide) {
  const Function::Turn turn(function_);
  const AtExit unbinding([&] { frame.elements.clear(); });
  bind(frame, arguments);
  const std::shared_ptr<Compiled> compiled = find(frame.layouts, wide);
  if (!compiled) return false;
  for (int o = 0; o < count(updates_); ++o) {
    const Handle& target = arguments.targets[o];
    if (target && target->wraps() && frame.elements[reads_.size() + o].has_lazy_readers())
      detach_readers(target);
  }
  launch(*compiled->executable, frame, *stream, arguments);
  if (record != nullptr) {
    record->request = request(compiled->layouts);
    record->request.wide_indices = wide;
    record->executable = compiled->executable;
    record->arguments = frame.elements;
    record->symbols = arguments.symbols;
  }
  deliver(frame, stream, arguments);
  return true;
}

void Routine::run(const std::shared_ptr<Stream>& stream, Arguments& arguments, RunRecord* record) {
  FRIT_ASSERT(arguments.inputs.size() == reads_.size() &&
              arguments.targets.size() == updates_.size());
  for (int i = 0; i < count(reads_); ++i) {
    if (reads_[i] && arguments.inputs[i]->is_lazy())
      arguments.inputs[i] = operand(arguments.inputs[i]);
  }
  for (const Handle& target : arguments.targets) {
    if (target) target->require_mutable();
  }
  const Pool<Frame>::Loan frame = workspace_->frames.borrow();
  // A call that finds no code gives up its turn while it compiles. Other calls may then have
  // changed its state, so it binds again.
  for (bool wide = false;;) {
    try {
      if (try_run(*frame, stream, arguments, record, wide)) return;
    } catch (const plan::NeedsWideIndices&) {
      wide = true;
      continue;
    }
    try {
      load({frame->layouts.begin(), frame->layouts.begin() + count(frame->addresses)}, nullptr,
           wide);
    } catch (const InputError& error) {
      if (!traits_.complete_graph) throw;
      refuse(
          "the plan has no code for these tensors' sizes, strides, alignment or overlap, and "
          "cannot "
          "compile any: {}",
          error.what());
    }
  }
}

}  // namespace frit::runtime
