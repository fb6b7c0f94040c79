#include "runtime/trace.hpp"

#include "ops/shape.hpp"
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

const Device& Trace::any_device() {
  static const auto& device = *new Device(Device("reference").new_stream());
  return device;
}

void Trace::forbid(std::string_view action) {
  if (current_trace == nullptr) return;
  refuse(
      "cannot {} while jit traces a function: a replay would not repeat it. Do it outside the "
      "function",
      action);
}

void Trace::note_device(const Device& device) {
  if (device == any_device()) return;
  if (!device_) device_ = device;
  api::require_on(*device_, device, "a tensor", "the jit function's other tensors");
}

int Trace::add_slot(const Handle& tensor) {
  const auto [entry, added] = outside_.emplace(tensor.get(), count(slots_));
  if (!added) return entry->second;
  note_device(tensor->device);
  const ir::Value value = tensor->get();
  const ir::Value input = ir::input(value->dtype, value->shape);
  slots_.push_back({.tensor = tensor, .input = input, .current = input});
  return entry->second;
}

Tensor Trace::parameter(const Handle& argument, int position) {
  const int slot = add_slot(argument);
  slots_[slot].repeated = slots_[slot].argument >= 0;
  if (slots_[slot].argument < 0) slots_[slot].argument = position;
  const Handle handle = api::Access::make_handle(slots_[slot].input, argument->device);
  parameters_[handle] = slot;
  return api::Access::wrap(handle);
}

void Trace::note_made(const Handle& tensor) {
  note_device(tensor->device);
  tensor->trace = this;
  made_.emplace_back(tensor);
  if (tensor->value->binding) uploads_.emplace(tensor->value, tensor->device);
}

Trace::Slot* Trace::slot_of(const Handle& tensor) {
  if (tensor->trace == this) return nullptr;
  if (const auto parameter = parameters_.find(tensor); parameter != parameters_.end())
    return &slots_[parameter->second];
  Slot& slot = slots_[add_slot(tensor)];
  slot.captured = tensor->captured = true;
  return &slot;
}

ir::Value Trace::read(const Handle& tensor) {
  Slot* slot = slot_of(tensor);
  if (slot == nullptr) return tensor->get();
  if (slot->first_write == 0) slot->last_read = ++clock_;
  return slot->current;
}

void Trace::assign(const Handle& tensor, ir::Value value) {
  Slot* slot = slot_of(tensor);
  if (slot == nullptr) return tensor->set(std::move(value));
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
  return slot != nullptr && slot->tensor->wraps ? storage_of(slot->tensor->get())->strides
                                                : Shape();
}

ir::Graph Trace::finish(const ir::Values& results) {
  const auto leaked = [](const ir::Value& value) {
    refuse(
        "a tensor ({}) that was made while jit traced a function is kept outside it, where a "
        "replay would not update it. "
        "Return it, or make it before the call and change it with assign",
        ops::describe(value));
  };
  for (const auto& [handle, slot] : parameters_) {
    if (handle.use_count() > 1) leaked(slots_[slot].input);
  }
  for (const auto& made : made_) {
    if (const Handle tensor = made.lock()) leaked(tensor->get());
  }
  if (!device_ && !results.empty()) device_.emplace();
  ir::Graph graph{.outputs = results};
  for (const Slot& slot : slots_) {
    graph.inputs.push_back(slot.input);
    if (slot.current != slot.input) graph.outputs.push_back(slot.current);
  }
  // What the function uploaded by itself is the same in every call.
  return ir::replaced(graph, [&](const ir::Value& node) {
    return node->binding ? ir::constant(api::download(*storage_of(node), uploads_.at(node)))
                         : nullptr;
  });
}

}  // namespace frit::runtime
