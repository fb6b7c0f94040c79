#include "runtime/trace.hpp"

#include "compiler/registry.hpp"
#include "ops/shape.hpp"
#include "runtime/stream.hpp"
#include "support/error.hpp"

namespace frit::runtime {
namespace {

thread_local Trace* current_trace = nullptr;

}  // namespace

Trace::Trace(const CompileOptions& options) : options_(options) { current_trace = this; }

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
  refuse(
      "cannot {} while jit traces a function: a replay would not repeat it. Do it outside the "
      "function",
      action);
}

void Trace::note_stream(const std::shared_ptr<Stream>& stream) {
  if (stream == any_stream()) return;
  if (!stream_) stream_ = stream;
  require_on(*stream_, *stream, "a tensor", "the jit function's other tensors");
}

int Trace::add_slot(const Handle& tensor) {
  const auto [entry, added] = outside_.emplace(tensor.get(), count(slots_));
  if (!added) return entry->second;
  note_stream(tensor->stream);
  const ir::Value input =
      tensor->describe([](DType dtype, const Shape& shape, const Shape& /*strides*/) {
        return ir::input(dtype, ir::to_shape(shape));
      });
  slots_.push_back({.tensor = tensor, .input = input, .current = input});
  return entry->second;
}

Handle Trace::parameter(const Handle& argument, int position) {
  const int slot = add_slot(argument);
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

ir::Value Trace::read(const Handle& tensor) {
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
  Slot* slot = slot_of(tensor);
  if (slot == nullptr) return tensor->set(std::move(value));
  slot->tensor->require_mutable();
  slot->current = std::move(value);
  if (slot->first_write == 0) slot->first_write = ++clock_;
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
    if (const Handle tensor = made.lock()) leaked(tensor->value());
  }
  ir::Graph graph{.outputs = results};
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
