#include "replay/trace.hpp"

#include <algorithm>

#include "support/error.hpp"
#include "tensor/shape.hpp"

namespace frit::replay {
namespace {

thread_local Trace* current_trace = nullptr;

bool depends_on_call(const ir::Value& value) {
  const ir::Values nodes = ir::topological_order({value});
  return !ir::symbols_of({.outputs = {value}}).empty() ||
         std::any_of(nodes.begin(), nodes.end(), [](const ir::Value& node) {
           return node->primitive == ir::Primitive::input && !node->binding;
         });
}

}  // namespace

Trace::Trace(std::optional<DType> precision) : precision_(precision) { current_trace = this; }

Trace::~Trace() {
  current_trace = nullptr;
  for (const auto& made : made_) {
    if (const Handle tensor = made.first.lock()) tensor->trace = nullptr;
  }
}

Trace* Trace::current() { return current_trace; }

void Trace::forbid(std::string_view action) {
  if (current_trace == nullptr) return;
  refuse(
      "cannot {} while jit traces a function: a replay would not repeat it. Do it outside the "
      "function",
      action);
}

void Trace::note_device(const Device& device) {
  if (!device_) device_ = device;
  if (*device_ != device)
    refuse("a jit function uses tensors on both {} and {}; it runs on one device", device_->name(),
           device.name());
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
  if (slots_[slot].argument < 0) slots_[slot].argument = position;
  const Handle handle = api::Access::make_handle(slots_[slot].input, argument->device);
  parameters_[handle] = slot;
  return api::Access::wrap(handle);
}

void Trace::note_made(const Handle& tensor) {
  note_device(tensor->device);
  tensor->trace = this;
  made_.emplace_back(tensor, tensor->value);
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
  const Slot* slot = slot_of(tensor);
  return slot == nullptr ? tensor->get() : slot->current;
}

void Trace::assign(const Handle& tensor, ir::Value value) {
  Slot* slot = slot_of(tensor);
  if (slot == nullptr) return tensor->set(std::move(value));
  slot->current = std::move(value);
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
  for (const auto& [made, first] : made_) {
    const Handle tensor = made.lock();
    if (tensor && (tensor->get() != first || depends_on_call(first))) leaked(first);
  }
  ir::Graph graph{.outputs = results};
  for (const Slot& slot : slots_) {
    graph.inputs.push_back(slot.input);
    if (slot.current != slot.input) graph.outputs.push_back(slot.current);
  }
  // What the function uploaded by itself is the same in every call.
  return ir::replaced(graph, [&](const ir::Value& node) {
    return node->binding && device_ ? ir::constant(api::download(*storage_of(node), *device_))
                                    : nullptr;
  });
}

}  // namespace frit::replay
