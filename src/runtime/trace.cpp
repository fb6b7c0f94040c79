#include "runtime/trace.hpp"

#include "compiler/registry.hpp"
#include "ops/pointwise.hpp"
#include "runtime/stream.hpp"
#include "support/error.hpp"

namespace frit::runtime {
namespace {

thread_local Trace* current_trace = nullptr;
std::atomic<std::uint64_t> traces_begun{0};

}  // namespace

Trace::Body::Body(Trace& trace)
    : trace_(trace), outer_(std::exchange(trace.body_, this)), first_made_(trace.made_.size()) {}

Trace::Body::~Body() {
  for (const auto& [tensor, value] : originals_) trace_.set_value(tensor, value);
  for (const auto& made : std::span(trace_.made_).subspan(first_made_))
    trace_.bodies_.find(made)->second = nullptr;
  trace_.body_ = outer_;
}

ir::Value Trace::Body::changed() const {
  // `grad` assigns to its parameters, and then puts back what they held.
  for (const auto& [tensor, value] : originals_) {
    if (trace_.current_value(tensor) != value) return value;
  }
  return nullptr;
}

Trace::Trace(const CompileOptions& options, ir::SymbolValues sizes, bool runs_once)
    : options_(options),
      serial_(++traces_begun),
      runs_once_(runs_once),
      tracing_(std::move(sizes),
               ops::Oracle::refusing(
                   "a rank, an axis, a sequence or another constant of the model depends on "
                   "the values of its inputs, so it cannot be a part of a jit function")) {
  current_trace = this;
  ops::Tracing::set_subject("jit");
}

Trace::~Trace() {
  current_trace = nullptr;
  for (const auto& made : made_) {
    if (const Handle tensor = made.lock()) tensor->trace = nullptr;
  }
}

Trace* Trace::current() { return current_trace; }

const std::shared_ptr<Stream>& Trace::any_stream() {
  static const auto& stream =
      *new auto(std::make_shared<Stream>(device::open("reference")->on_stream(std::nullopt)));
  return stream;
}

void Trace::forbid(std::string_view action) {
  if (current_trace == nullptr) return;
  if (current_trace->body_ != nullptr) {
    refuse(
        "cannot {} in a function of scan, while_loop or cond, which is traced and not run. Do it "
        "outside the function",
        action);
  }
  refuse(
      "cannot {} while jit traces a function: a replay would not repeat it. Do it outside the "
      "function",
      action);
}

bool Trace::joins(const Stream& a, const Stream& b) const {
  return (&a == yielding_.get() || &b == yielding_.get()) && a.device->name() == b.device->name();
}

void Trace::note_stream(const std::shared_ptr<Stream>& stream) {
  if (stream == any_stream()) return;
  if (!stream_ || (stream_ == yielding_ && joins(*stream_, *stream))) stream_ = stream;
  require_on(*stream_, *stream, "a tensor", "the jit function's other tensors");
}

int Trace::add_slot(const Handle& tensor, ir::Value input) {
  const auto [entry, added] = outside_.emplace(tensor.get(), count(slots_));
  if (!added) return entry->second;
  note_stream(tensor->stream);
  if (!input) {
    input = tensor->describe([](DType dtype, const Shape& shape, const Shape& /*strides*/) {
      return ir::input(dtype, ir::to_shape(shape));
    });
  }
  slots_.push_back({.tensor = tensor, .input = input, .current = input});
  return entry->second;
}

Handle Trace::parameter(const Handle& argument, int position, ir::Value input) {
  const int slot = add_slot(argument, std::move(input));
  slots_[slot].repeated = slots_[slot].argument >= 0;
  if (slots_[slot].argument < 0) slots_[slot].argument = position;
  Handle handle = std::make_shared<TensorState>(argument->stream, slots_[slot].input);
  parameters_[handle.get()] = {handle, slot};
  return handle;
}

void Trace::note_made(const Handle& tensor) {
  note_stream(tensor->stream);
  tensor->trace = this;
  made_.emplace_back(tensor);
  if (body_ != nullptr) bodies_.emplace(tensor, body_);
  if (!tensor->is_lazy()) uploads_.emplace(tensor->value(), tensor->stream);
}

Trace::Slot* Trace::slot_of(const Handle& tensor) {
  if (tensor->trace == this) return nullptr;
  if (const auto parameter = parameters_.find(tensor.get()); parameter != parameters_.end())
    return &slots_[parameter->second.slot];
  Slot& slot = slots_[add_slot(tensor)];
  slot.captured = tensor->captured = true;
  return &slot;
}

void Trace::refuse_if_escaped(const Handle& tensor) const {
  const auto found = bodies_.find(tensor);
  if (found == bodies_.end() || found->second != nullptr) return;
  refuse(
      "a tensor ({}) that was made in a function of scan, while_loop or cond is kept outside it, "
      "where it has no value. Return it from the function",
      ops::describe(tensor->value()));
}

ir::Value Trace::read(const Handle& tensor) {
  refuse_if_escaped(tensor);
  unread_.erase(tensor.get());
  Slot* slot = slot_of(tensor);
  if (slot == nullptr) return tensor->value();
  if (tensor->constant) {
    if (!slot->constant) slot->constant = ir::constant(*tensor->constant);
    return slot->constant;
  }
  if (slot->first_write == 0) slot->last_read = ++clock_;
  return slot->current;
}

void Trace::forbid_writes(const Handle& tensor, void (*refuse)()) { unwritable_[tensor] = refuse; }

void Trace::assign(const Handle& tensor, ir::Value value) {
  if (const auto found = unwritable_.find(tensor); found != unwritable_.end()) found->second();
  refuse_if_escaped(tensor);
  if (const Slot* slot = slot_of(tensor)) slot->tensor->require_mutable();
  const auto maker = bodies_.find(tensor);
  if (body_ != nullptr && (maker == bodies_.end() || maker->second != body_))
    body_->originals_.emplace(tensor, current_value(tensor));
  if (body_ != nullptr) unread_.insert(tensor.get());
  set_value(tensor, std::move(value));
}

ir::Value Trace::current_value(const Handle& tensor) {
  const Slot* slot = slot_of(tensor);
  return slot == nullptr ? tensor->value() : slot->current;
}

void Trace::set_value(const Handle& tensor, ir::Value value) {
  Slot* slot = slot_of(tensor);
  if (slot == nullptr) return tensor->set(std::move(value));
  slot->current = std::move(value);
  if (slot->first_write == 0) slot->first_write = ++clock_;
}

void Trace::demand(const ir::Value& value) {
  if (body_ == nullptr) return demands_.push_back(value);
  // A body has no outputs to spare, but it computes whatever it measures.
  ops::Tracing::measure(
      ir::digest_of({.outputs = {value}}).add(count(made_)),
      [&] { return ops::astype(value, i64); }, ops::Tracing::Sign::any);
}

std::vector<std::pair<int, int>> Trace::reads_after_writes() const {
  std::vector<std::pair<int, int>> pairs;
  for (int written = 0; written < count(slots_); ++written) {
    // `grad` assigns to its parameters, and then puts back what they held.
    if (slots_[written].current == slots_[written].input) continue;
    for (int read = 0; read < count(slots_); ++read) {
      if (slots_[read].last_read > slots_[written].first_write) pairs.emplace_back(read, written);
    }
  }
  return pairs;
}

Shape Trace::strides_of(const Handle& tensor) {
  const Slot* slot = slot_of(tensor);
  return slot != nullptr && slot->tensor->wraps() ? slot->tensor->share()->strides : Shape();
}

ir::Graph Trace::finish(const ir::Values& results) {
  const auto leaked = [](const ir::Value& value) {
    refuse(
        "a tensor ({}) that was made while jit traced a function is kept outside it, where a "
        "replay would not update it. "
        "Return it, or make it before the call and change it with assign",
        ops::describe(value));
  };
  for (const auto& [address, parameter] : parameters_) {
    if (!parameter.handle.expired()) leaked(slots_[parameter.slot].input);
  }
  for (const auto& made : made_) {
    if (const Handle tensor = made.lock()) {
      refuse_if_escaped(tensor);
      leaked(tensor->value());
    }
  }
  ir::Graph graph{.outputs = results, .effects = tracing_.take_effects()};
  for (const Slot& slot : slots_) {
    graph.inputs.push_back(slot.input);
    if (slot.current != slot.input) graph.outputs.push_back(slot.current);
  }
  // What the function uploaded by itself is the same in every call.
  return ir::replaced(graph, [&](const ir::Value& node) {
    return node->binding ? ir::constant(download(*uploads_.at(node)->device, **share_of(node)))
                         : nullptr;
  });
}

}  // namespace frit::runtime
