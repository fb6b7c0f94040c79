#include <algorithm>
#include <frit/jit.hpp>

#include "api/saving.hpp"
#include "runtime/routine.hpp"
#include "runtime/trace.hpp"
#include "support/error.hpp"

namespace frit::detail {

using api::Access;
using api::Handle;

class JitState {
 public:
  explicit JitState(const JitOptions& options)
      : options_{.precision = options.precision,
                 .fast_math = options.fast_math,
                 .winograd = options.winograd,
                 .images = options.images,
                 .tune = options.tune} {
    if (options.precision && !is_float(*options.precision))
      refuse("the precision must be a float type, not {}", name_of(*options.precision));
  }

  void begin() {
    mutex_.lock();
    key_.clear();
    next_ = 0;
  }

  void end() {
    trace_.reset();
    traced_results_.clear();
    given_.clear();
    inputs_.clear();
    targets_.clear();
    results_.clear();
    slots_.clear();
    mutex_.unlock();
  }

  void add_key(const void* bytes, std::size_t size) {
    key_.append(static_cast<const char*>(bytes), size);
  }

  void add(const TensorArgument& argument) {
    given_.push_back(argument);
    if (argument.tensor == nullptr) {
      if (argument.length > plan::longest_scalar_vector)
        refuse("jit: an array of {} numbers is longer than {}; pass a tensor", argument.length,
               plan::longest_scalar_vector);
      return add_numbers({-1, static_cast<int64_t>(argument.dtype), argument.length});
    }
    const Handle& tensor = Access::handle(*argument.tensor);
    const std::scoped_lock lock(tensor->mutex);
    const ir::Node& node = *tensor->value;
    add_numbers({position_of(tensor),
                 reinterpret_cast<std::intptr_t>(&Access::state(tensor->device)),
                 static_cast<int64_t>(node.dtype), node.rank()});
    for (const ir::Expr& size : node.shape) add_numbers({size->low});
    const Shape* strides = tensor->wraps ? &runtime::storage_of(tensor->value)->strides : nullptr;
    add_numbers({strides == nullptr ? 0 : count(*strides)});
    if (strides != nullptr) add_key(strides->data(), strides->size() * sizeof(int64_t));
  }

  bool begin_trace() {
    const auto found = std::find_if(
        variants_.begin(), variants_.end(),
        [&](const Variant& variant) { return variant.key == key_ && find_slots(variant); });
    if (found != variants_.end()) {
      variants_.splice(variants_.begin(), variants_, found);
      return false;
    }
    trace_ = std::make_unique<runtime::Trace>(options_);
    return true;
  }

  /// Without a trace of its own, the call is a part of another's.
  Tensor next_parameter() {
    const int position = next_++;
    const TensorArgument& argument = given_.at(position);
    if (argument.tensor != nullptr)
      return trace_ ? trace_->parameter(Access::handle(*argument.tensor), position)
                    : *argument.tensor;
    const Device device =
        runtime::Trace::current()->device().value_or(runtime::Trace::any_device());
    const plan::Scalars scalars = scalars_at(position);
    if (trace_) return Access::wrap(scalars.value(), device);
    return Access::wrap(
        ir::constant(ir::Array::copy_of(argument.dtype, ir::evaluate_shape(scalars.shape(), {}),
                                        argument.numbers)),
        device);
  }

  void add_result(const Tensor& result) { traced_results_.push_back(api::value_of(result)); }

  void end_trace(std::shared_ptr<const void> skeleton) {
    constexpr std::size_t most_variants = 32;
    const ir::Graph graph = trace_->finish(traced_results_);
    const Digest digest = ir::digest_of(graph);
    // Tracing again often gives the same graph on other tensors, which needs no new code.
    const auto twin = std::ranges::find_if(variants_, [&](const Variant& old) {
      return old.digest == digest && old.device == trace_->device();
    });
    Variant variant{key_,
                    twin != variants_.end()
                        ? twin->routine
                        : std::make_shared<runtime::Routine>(graph, options_, true),
                    trace_->device(),
                    count(traced_results_),
                    std::move(skeleton),
                    digest,
                    trace_->reads_after_writes()};
    for (const runtime::Trace::Slot& slot : trace_->slots()) {
      variant.slots.push_back({slot.argument, slot.captured, slot.captured ? slot.tensor : nullptr,
                               slot.current != slot.input, slot.tensor->rebindings,
                               slot.repeated || (slot.captured && slot.argument >= 0)});
    }
    for (int position = 0; position < count(given_); ++position) {
      if (given_[position].tensor == nullptr)
        variant.scalars.emplace_back(position, scalars_at(position));
    }
    // The function may have dropped a tensor that it captured; this call still uses it.
    slots_.clear();
    for (const runtime::Trace::Slot& slot : trace_->slots()) slots_.push_back(slot.tensor);
    trace_.reset();
    variants_.remove_if([](const Variant& old) {
      return std::any_of(old.slots.begin(), old.slots.end(), [](const Slot& slot) {
        const Handle capture = slot.capture.lock();
        return slot.captured && (!capture || capture->rebindings != slot.rebindings);
      });
    });
    variants_.push_front(std::move(variant));
    if (variants_.size() > most_variants) variants_.pop_back();
  }

  const void* run() {
    Variant& variant = variants_.front();
    next_ = 0;
    targets_.resize(variant.results);
    for (int s = 0; s < count(slots_); ++s) {
      if (variant.slots[s].assigned) targets_.push_back(slots_[s]);
      inputs_.push_back(variant.routine->reads(s) ? api::operand(slots_[s]) : nullptr);
    }
    for (const auto& [read, written] : variant.reads_after_writes) {
      if (!inputs_[read] || !slots_[written]->wraps ||
          !runtime::may_collide(*runtime::storage_of(inputs_[read]),
                                *runtime::storage_of(slots_[written]->get())))
        continue;
      refuse(
          "the jit function reads a tensor after it assigns to another one in the same memory; "
          "pass one Tensor for both");
    }
    for (const auto& [position, scalars] : variant.scalars)
      scalars.bind(given_[position].numbers, variant.symbols);
    results_.resize(targets_.size());
    if (variant.device && !targets_.empty())
      variant.routine->run(*variant.device, inputs_, targets_, variant.symbols, results_);
    return variant.skeleton.get();
  }

  Tensor next_result() { return Access::wrap(std::move(results_.at(next_++))); }

  /// Captured tensors become weights, or state if the function changes them. An argument that it
  /// only writes becomes an output.
  api::Saved describe() {
    const std::scoped_lock lock(mutex_);
    if (variants_.empty() || !variants_.front().device)
      refuse("a jit function can be saved only after a call, which fixes its shapes");
    const Variant& variant = variants_.front();
    const ir::Graph& graph = variant.routine->graph();
    const ir::Layouts& used = variant.routine->layouts();
    api::Saved saved{*variant.device,
                     {.precision = options_.precision,
                      .fast_math = options_.fast_math,
                      .winograd = options_.winograd},
                     options_.tune};
    saved.images = options_.images;
    plan::Contents& contents = saved.contents;
    ir::Graph kept{{}, {graph.outputs.begin(), graph.outputs.begin() + variant.results}};
    ir::Layouts output_layouts(variant.results);
    std::vector<std::pair<int, int>> updated;
    std::map<ir::Value, ir::Value> weights;
    for (int s = 0, output = variant.results; s < count(variant.slots);
         output += variant.slots[s++].assigned ? 1 : 0) {
      const Slot& slot = variant.slots[s];
      const Handle capture = slot.capture.lock();
      if (slot.argument < 0 && !capture)
        refuse(
            "a tensor that the jit function captured is gone; call the function again before "
            "saving it");
      if (slot.shared)
        refuse(
            "the last call of the jit function had one tensor in two roles, which a plan would "
            "keep; call it with distinct tensors before saving it");
      if (slot.argument < 0 && capture->wraps && slot.assigned)
        refuse(
            "a plan cannot refer to wrapped memory that the jit function captured and writes; pass "
            "it as an argument");
      if (slot.argument < 0 && !slot.assigned) {
        weights[graph.inputs[s]] = ir::constant(api::download(Access::wrap(capture)));
      } else if (slot.argument >= 0 && slot.assigned && !variant.routine->reads(s)) {
        kept.outputs.push_back(graph.outputs[output]);
        output_layouts.push_back({used[graph.inputs.size() + output].strides,
                                  used[graph.inputs.size() + output].alignment});
      } else {
        if (slot.assigned) updated.emplace_back(count(kept.inputs), output);
        kept.inputs.push_back(graph.inputs[s]);
        contents.inputs.push_back({slot.argument < 0 ? "" : fmt::format("input{}", slot.argument)});
        if (slot.argument < 0) contents.inputs.back().state = api::download(Access::wrap(capture));
        contents.layouts.push_back(slot.argument < 0 ? ir::Layout() : used[s]);
      }
    }
    while (contents.outputs.size() < kept.outputs.size())
      contents.outputs.push_back(fmt::format("output{}", contents.outputs.size()));
    for (const auto& [input, output] : updated) {
      contents.inputs[input].updated_by = count(kept.outputs);
      kept.outputs.push_back(graph.outputs[output]);
      output_layouts.push_back(contents.layouts[input]);
      output_layouts.back().overlaps = !contents.inputs[input].state;
      if (contents.inputs[input].state && variant.routine->updates(output) == kept.inputs[input])
        output_layouts.back().replaces = input;
    }
    contents.layouts.insert(contents.layouts.end(), output_layouts.begin(), output_layouts.end());
    for (const auto& entry : variant.scalars) contents.scalars.push_back(entry.second);
    contents.graph = ir::replaced(kept, [&](const ir::Value& node) {
      return weights.contains(node) ? weights[node] : nullptr;
    });
    return saved;
  }

 private:
  struct Slot {
    int argument;  ///< or -1
    bool captured;
    std::weak_ptr<Handle::element_type> capture;
    bool assigned;
    std::uint32_t rebindings;
    bool shared;  ///< an argument that is also another one, or captured
  };

  struct Variant {
    std::string key;
    std::shared_ptr<runtime::Routine> routine;
    std::optional<Device> device;
    int results = 0;
    std::shared_ptr<const void> skeleton;
    Digest digest;
    std::vector<std::pair<int, int>> reads_after_writes;
    std::vector<Slot> slots;
    std::vector<std::pair<int, plan::Scalars>> scalars;  ///< by argument
    ir::SymbolValues symbols;
  };

  void add_numbers(std::initializer_list<int64_t> numbers) {
    add_key(numbers.begin(), numbers.size() * sizeof(int64_t));
  }

  /// The first argument that is this tensor, or -1.
  [[nodiscard]] int position_of(const Handle& tensor) const {
    for (int position = 0; position < count(given_); ++position) {
      if (given_[position].tensor != nullptr && Access::handle(*given_[position].tensor) == tensor)
        return position;
    }
    return -1;
  }

  [[nodiscard]] plan::Scalars scalars_at(int position) const {
    return {fmt::format("input{}", position), given_[position].dtype, given_[position].length,
            position * static_cast<int>(plan::longest_scalar_vector)};
  }

  /// Fills slots_. A trace is stale once a variable that held a captured tensor is rebound or gone,
  /// and does not apply if other arguments are captured tensors too than when it was made.
  bool find_slots(const Variant& variant) {
    slots_.clear();
    return std::all_of(variant.slots.begin(), variant.slots.end(), [&](const Slot& slot) {
      const Handle& tensor = slots_.emplace_back(
          slot.captured ? slot.capture.lock() : Access::handle(*given_[slot.argument].tensor));
      return !slot.captured || (tensor && tensor->rebindings == slot.rebindings &&
                                tensor.use_count() > (tensor->pooled ? 2 : 1) &&
                                position_of(tensor) == slot.argument);
    });
  }

  CompileOptions options_;
  std::mutex mutex_;
  std::list<Variant> variants_;  ///< the last used first

  // Of the current call; members, so that it allocates nothing.
  std::string key_;
  std::vector<TensorArgument> given_;
  std::vector<Handle> slots_, targets_, results_;
  ir::Values inputs_, traced_results_;
  std::unique_ptr<runtime::Trace> trace_;
  int next_ = 0;
};

std::shared_ptr<JitState> make_jit_state(const JitOptions& options) {
  return std::make_shared<JitState>(options);
}

void save_jit(JitState& state, const std::string& path, const PlanOptions& options) {
  runtime::Trace::forbid("save a plan");
  api::encode(state.describe(), options).write(path);
}

std::string jit_to_bytes(JitState& state, const PlanOptions& options) {
  runtime::Trace::forbid("save a plan");
  return api::encode(state.describe(), options).bytes();
}

JitCall::JitCall(JitState& state)
    : nested_(runtime::Trace::current() == nullptr ? nullptr : make_jit_state({})),
      state_(nested_ ? *nested_ : state) {
  state_.begin();
}
JitCall::~JitCall() { state_.end(); }
void JitCall::add(const TensorArgument& argument) { state_.add(argument); }
void JitCall::add_key(const void* bytes, std::size_t size) { state_.add_key(bytes, size); }
bool JitCall::begin_trace() { return is_nested() || state_.begin_trace(); }
Tensor JitCall::next_parameter() { return state_.next_parameter(); }
void JitCall::add_result(const Tensor& result) { state_.add_result(result); }
void JitCall::end_trace(std::shared_ptr<const void> skeleton) {
  state_.end_trace(std::move(skeleton));
}
const void* JitCall::run() { return state_.run(); }
Tensor JitCall::next_result() { return state_.next_result(); }

}  // namespace frit::detail

bool frit::is_tracing() { return runtime::Trace::current() != nullptr; }
