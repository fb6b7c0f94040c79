#include <algorithm>
#include <frit/jit.hpp>

#include "api/access.hpp"
#include "api/jit_trace.hpp"
#include "api/open_sizes.hpp"
#include "api/options.hpp"
#include "ir/collective.hpp"
#include "runtime/evaluate.hpp"
#include "runtime/number_arguments.hpp"
#include "runtime/stream.hpp"
#include "runtime/trace.hpp"
#include "support/error.hpp"

namespace frit::detail {

using api::Access;
using api::Handle;
using api::JitTrace;

/// What one call works with. It is kept for the next, which then allocates nothing.
struct JitFrame {
  /// The first argument that is this tensor, or -1.
  [[nodiscard]] int position_of(const Handle& tensor) const {
    for (int position = 0; position < count(given); ++position) {
      if (handles[position] == tensor.get()) return position;
    }
    return -1;
  }

  [[nodiscard]] plan::Scalars scalars_at(int position) const {
    return {fmt::format("input{}", position), given[position].dtype, given[position].length,
            position * static_cast<int>(plan::longest_scalar_vector)};
  }

  /// Gathers a trace's inputs. The trace is stale once a variable that held a captured tensor is
  /// rebound or gone, and does not apply if other arguments are captured tensors too than before.
  bool gather_inputs(const JitTrace& candidate) {
    arguments.inputs.clear();
    return std::ranges::all_of(candidate.slots, [&](const JitTrace::Slot& slot) {
      if (!slot.captured) {
        arguments.inputs.push_back(Access::handle(*given[slot.argument].tensor));
        return true;
      }
      const Handle& tensor = arguments.inputs.emplace_back(slot.current_capture());
      return tensor && position_of(tensor) == slot.argument;
    });
  }

  [[nodiscard]] bool has_assumed_sizes(const JitTrace& candidate) const {
    return std::ranges::all_of(candidate.assumptions, [&](const ir::Expr& test) {
      return ir::evaluate_size(test, arguments.symbols) != 0;
    });
  }

  template <class... Numbers>
  void sign(Numbers... numbers) {
    const std::array<int64_t, sizeof...(numbers)> words{static_cast<int64_t>(numbers)...};
    signature.append(reinterpret_cast<const char*>(words.data()), sizeof(words));
  }
  void sign(const Shape& sizes) {
    signature.append(reinterpret_cast<const char*>(sizes.data()), sizes.size() * sizeof(int64_t));
  }

  std::string signature;
  std::vector<TensorArgument> given;
  std::vector<const runtime::TensorState*> handles;  ///< by argument; null for numbers
  std::vector<int> weights;                          ///< the arguments that are
  api::OpenSizes open_sizes;
  std::shared_ptr<JitTrace> found;
  runtime::Arguments arguments;
  int next = 0;  ///< parameter or result

  // While the function is traced.
  std::unique_lock<std::mutex> tracing;
  std::optional<runtime::Trace> trace;
  ir::Values results;
};

class JitState {
 public:
  explicit JitState(const JitOptions& options)
      : function(api::compile_options(options), runtime::Function::Kind::jit),
        open_axes(options.open_axes),
        weights(options.weights) {}

  runtime::Function function;
  const std::vector<OpenAxis> open_axes;
  const std::vector<int> weights;
  runtime::Pool<JitFrame> frames;
  std::mutex tracing;  ///< the user's function runs on one thread at a time
  bool is_evaluation = false;
};

namespace {

bool find_trace(JitState& state, JitFrame& frame) {
  frame.found = std::static_pointer_cast<JitTrace>(
      state.function.cache().find([&](const runtime::Specialization& known) {
        const auto& trace = static_cast<const JitTrace&>(known);
        return known.signature == frame.signature && frame.has_assumed_sizes(trace) &&
               frame.gather_inputs(trace);
      }));
  return frame.found != nullptr;
}

/// The sides of an image are a part of the code that reads it.
bool may_use_images(const JitState& state, const Handle& tensor) {
  const device::Device& device = *tensor->stream->device;
  return !device.is_host() && (state.function.options().images || device.target().prefers_images ||
                               (tensor->wraps() && tensor->share()->image));
}

void refuse_lost_argument() {
  api::refuse_lost_write("the jit function assigns to an argument that");
}

bool is_stale(const runtime::Specialization& known) {
  return std::ranges::any_of(
      static_cast<const JitTrace&>(known).slots,
      [](const JitTrace::Slot& slot) { return slot.captured && !slot.current_capture(); });
}

void refuse_reads_after_writes(const JitTrace& trace, const std::vector<Handle>& slots) {
  for (const auto& [read, written] : trace.reads_after_writes) {
    if (slots[written]->wraps() && slots[read]->wraps() && trace.routine->reads(read) &&
        runtime::may_collide(*slots[read]->share(), *slots[written]->share())) {
      refuse(
          "the jit function reads a tensor after it assigns to another one in the same memory; "
          "pass one Tensor for both");
    }
  }
}

std::shared_ptr<runtime::Routine> routine_for(JitState& state, const ir::Graph& graph,
                                              const JitTrace& trace) {
  const auto is_constant = [](const ir::Value& node) {
    return node->primitive == ir::Primitive::constant;
  };
  // A routine keeps its constants, which may be a batch of data that no later graph has.
  if (state.is_evaluation &&
      (ir::has_control(graph) ||
       std::ranges::none_of(ir::topological_order(graph.outputs), is_constant)))
    return runtime::evaluation_of(graph, *trace.stream);
  // Tracing again often gives the same graph on other tensors, which needs no new code.
  return state.function.shared_routine(
      trace.stream->device, graph,
      {.shares_weights = !trace.sizes.empty() || state.function.cache().newest() != nullptr,
       .assumptions = trace.assumptions});
}

plan::Encoded encode_jit(JitState& state, const PlanOptions& options) {
  runtime::Trace::forbid("save a plan");
  const auto trace = std::static_pointer_cast<JitTrace>(state.function.cache().newest());
  if (!trace || !trace->routine)
    refuse("a jit function can be saved only after a call, which fixes its shapes");
  std::optional<runtime::Function::Turn> turn(std::in_place, state.function);
  api::Saved saved = api::describe_plan(*trace);
  turn.reset();
  return api::encode(std::move(saved), options);
}

}  // namespace

bool is_lone_view(const Tensor& tensor, int copies) {
  return api::is_view_held_by(tensor, 1 + copies);
}

std::shared_ptr<JitState> make_jit_state(const JitOptions& options, int parameters) {
  api::check_open_axes(options.open_axes, parameters);
  for (const int weight : options.weights) {
    if (weight < 0 || weight >= parameters)
      refuse("jit: the weights are the parameter {}, which the function lacks", weight);
    if (std::ranges::count(options.open_axes, weight, &OpenAxis::parameter) > 0)
      refuse("jit: the parameter {} holds weights, so it can have no open axis", weight);
  }
  return std::make_shared<JitState>(options);
}

void share_code_with_evaluation(JitState& state) { state.is_evaluation = true; }

void save_jit(JitState& state, const std::string& path, const PlanOptions& options) {
  encode_jit(state, options).write(path);
}

std::string jit_to_bytes(JitState& state, const PlanOptions& options) {
  return encode_jit(state, options).bytes();
}

JitCall::JitCall(JitState& state)
    : state_(state),
      frame_(*state.frames.borrow().release()),
      is_nested_(runtime::Trace::current() != nullptr) {}

JitCall::~JitCall() {
  const runtime::Pool<JitFrame>::Loan loan(&frame_, {&state_.frames});
  frame_.trace.reset();
  frame_.tracing = {};
  frame_.results.clear();
  frame_.signature.clear();
  frame_.given.clear();
  frame_.handles.clear();
  frame_.weights.clear();
  frame_.open_sizes.clear();
  frame_.arguments.release();
  frame_.found.reset();
  frame_.next = 0;
}

void JitCall::add(const TensorArgument& argument, int parameter) {
  if (std::ranges::count(state_.weights, parameter) > 0) {
    if (argument.tensor == nullptr || (!is_nested_ && !Access::handle(*argument.tensor)->constant))
      refuse("jit: the parameter {} holds weights, so it takes only constants", parameter);
    frame_.weights.push_back(count(frame_.given));
  }
  frame_.given.push_back(argument);
  if (argument.tensor == nullptr) {
    frame_.handles.push_back(nullptr);
    if (argument.length > plan::longest_scalar_vector)
      refuse("jit: an array of {} numbers is longer than {}; pass a tensor", argument.length,
             plan::longest_scalar_vector);
    return frame_.sign(-1, argument.dtype, argument.length);
  }
  const Handle& tensor = Access::handle(*argument.tensor);
  frame_.handles.push_back(tensor.get());
  const bool is_exact = state_.open_axes.empty() || is_nested_ || may_use_images(state_, tensor);
  tensor->describe([&](DType dtype, const Shape& shape, const Shape& strides) {
    frame_.sign(frame_.position_of(tensor), reinterpret_cast<std::intptr_t>(tensor->stream.get()),
                dtype, shape.size(), strides.size());
    frame_.sign(is_exact
                    ? shape
                    : frame_.open_sizes.add(state_.open_axes, parameter, count(frame_.given) - 1,
                                            shape, frame_.arguments.symbols));
    if (!strides.empty()) frame_.sign(strides);
  });
}

void JitCall::add_key(const void* bytes, std::size_t size) {
  frame_.signature.append(static_cast<const char*>(bytes), size);
}

bool JitCall::begin_trace() {
  if (is_nested_) return true;
  if (find_trace(state_, frame_)) return false;
  std::unique_lock lock(state_.tracing);
  // The thread that had the lock may have traced this very signature.
  if (find_trace(state_, frame_)) return false;
  frame_.tracing = std::move(lock);
  frame_.arguments.inputs.clear();
  frame_.trace.emplace(state_.function.options(), frame_.open_sizes.values(), state_.is_evaluation);
  // A NumPy array names no device, so it is wrapped on the plain `cpu`. Any CPU stream can use it.
  for (const runtime::TensorState* tensor : frame_.handles) {
    if (tensor != nullptr && tensor->wraps() && tensor->stream->device->name() == "cpu" &&
        tensor->stream == Access::stream(Device("cpu")))
      frame_.trace->let_yield(tensor->stream);
  }
  return true;
}

Tensor JitCall::next_parameter() {
  const int position = frame_.next++;
  const TensorArgument& argument = frame_.given.at(position);
  runtime::Trace& trace = *runtime::Trace::current();
  if (argument.tensor != nullptr) {
    const Handle& tensor = Access::handle(*argument.tensor);
    if (is_nested_ && argument.loses_writes) trace.forbid_writes(tensor, refuse_lost_argument);
    if (is_nested_) return *argument.tensor;
    return Access::wrap(
        trace.parameter(tensor, position, frame_.open_sizes.input_for(position, tensor)));
  }
  const Device device =
      Access::wrap(trace.stream() ? trace.stream() : runtime::Trace::any_stream());
  const plan::Scalars scalars = frame_.scalars_at(position);
  if (!is_nested_) return Access::wrap(scalars.value(), device);
  return Access::wrap(
      ir::constant(ir::Array::copy_of(argument.dtype, ir::evaluate_shape(scalars.shape(), {}),
                                      argument.numbers)),
      device);
}

void JitCall::add_result(const Tensor& result) { frame_.results.push_back(api::value_of(result)); }

void JitCall::end_trace(std::shared_ptr<const void> structure) {
  runtime::Trace& trace = *frame_.trace;
  runtime::Function& function = state_.function;
  frame_.results.insert(frame_.results.end(), trace.demands().begin(), trace.demands().end());
  ir::Graph graph = trace.finish(frame_.results);
  const auto fresh = std::make_shared<JitTrace>(frame_.signature);
  fresh->stream =
      trace.stream() || frame_.results.empty() ? trace.stream() : Access::stream(Device());
  fresh->assumptions = trace.take_assumptions();
  fresh->sizes = frame_.open_sizes.values();
  if (fresh->stream && state_.is_evaluation) {
    graph = runtime::with_number_arguments(graph, fresh->stream->device->target(),
                                           frame_.arguments.symbols);
  }
  if (fresh->stream) fresh->routine = routine_for(state_, graph, *fresh);
  fresh->results = count(frame_.results);
  fresh->demands = count(trace.demands());
  fresh->structure = std::move(structure);
  fresh->reads_after_writes = trace.reads_after_writes();
  for (const runtime::Trace::Slot& slot : trace.slots()) {
    fresh->slots.push_back(
        {.argument = slot.argument,
         .captured = slot.captured,
         .capture = slot.captured ? slot.tensor : nullptr,
         .rebindings = slot.tensor->rebindings,
         .assigned = slot.current != slot.input,
         .has_two_roles = slot.repeated || (slot.captured && slot.argument >= 0)});
    if (fresh->slots.back().assigned) function.note_state();
    if (std::ranges::count(frame_.weights, slot.argument) > 0)
      fresh->weight_slots.push_back(count(fresh->slots) - 1);
    // The function may have dropped a tensor that it captured; this call still uses it.
    frame_.arguments.inputs.push_back(slot.tensor);
  }
  for (int position = 0; position < count(frame_.given); ++position) {
    if (frame_.given[position].tensor == nullptr)
      fresh->scalars.emplace_back(position, frame_.scalars_at(position));
  }
  if (!fresh->weight_slots.empty()) fresh->code = std::make_shared<runtime::SharedCode>();
  frame_.trace.reset();
  function.cache().erase_if(is_stale);
  function.cache().add(fresh, [](const runtime::Specialization& /*other*/) { return false; });
  frame_.found = fresh;
  frame_.tracing = {};
}

const void* JitCall::structure() const { return frame_.found->structure.get(); }

void JitCall::run() {
  JitTrace& trace = *frame_.found;
  runtime::Arguments& arguments = frame_.arguments;
  frame_.next = 0;
  arguments.targets.resize(trace.results);
  for (int s = 0; s < count(trace.slots); ++s) {
    const JitTrace::Slot& slot = trace.slots[s];
    if (!slot.assigned) continue;
    if (slot.argument >= 0 && frame_.given[slot.argument].loses_writes) refuse_lost_argument();
    arguments.targets.push_back(arguments.inputs[s]);
  }
  refuse_reads_after_writes(trace, arguments.inputs);
  for (const auto& [position, scalars] : trace.scalars)
    scalars.bind(frame_.given[position].numbers, arguments.symbols);
  if (trace.routine && (!arguments.targets.empty() || ir::communicates(trace.routine->graph())))
    trace.routine_for(state_.function, arguments.inputs)->run(trace.stream, arguments);
}

Tensor JitCall::next_result() {
  return Access::wrap(std::move(frame_.arguments.results.at(frame_.next++)));
}

}  // namespace frit::detail

bool frit::is_tracing() { return runtime::Trace::current() != nullptr; }
