// Plain evaluation: each graph is compiled when it is first read, and kept for a while.
#include <algorithm>

#include "ops/views.hpp"
#include "runtime/routine.hpp"
#include "runtime/trace.hpp"
#include "support/error.hpp"

namespace frit {

struct api::CachedRoutine {
  CachedRoutine(const Digest& key, ir::Graph graph)
      : digest(key), routine(std::move(graph), {}, false) {}

  const Digest digest;
  std::mutex mutex;
  runtime::Routine routine;
};

namespace {

using api::Access;
using api::Handle;
using runtime::storage_of;

std::shared_ptr<api::CachedRoutine> routine_for(const ir::Graph& graph, const Device& device) {
  constexpr std::size_t capacity = 64;  // each keeps its arena
  const Digest digest = ir::digest_of(graph);
  auto& state = Access::state(device);
  std::shared_ptr<api::CachedRoutine> evicted;  // destroyed after the lock is released
  const std::scoped_lock lock(state.mutex);
  auto& routines = state.routines;
  const auto found = std::ranges::find(routines, digest, &api::CachedRoutine::digest);
  if (found != routines.end()) {
    routines.splice(routines.begin(), routines, found);
    return routines.front();
  }
  const auto unbound = [](const ir::Value& node) {
    return node->binding ? ir::input(node->dtype, node->shape) : nullptr;
  };
  routines.push_front(std::make_shared<api::CachedRoutine>(digest, ir::replaced(graph, unbound)));
  if (routines.size() > capacity) {
    evicted = std::move(routines.back());
    routines.pop_back();
  }
  return routines.front();
}

/// Bound input nodes for the results, or nothing if they go to `target`.
ir::Values compute(const ir::Values& outputs, const Device& device,
                   const Handle& target = nullptr) {
  ir::Graph graph{.outputs = outputs};
  for (const ir::Value& node : ir::topological_order(outputs)) {
    if (node->primitive == ir::Primitive::input) graph.inputs.push_back(node);
  }
  if (std::ranges::count(graph.inputs, nullptr, storage_of) > 0) {
    refuse("the tensor has no value: it was made while jit traced a function");
  }
  const std::shared_ptr<api::CachedRoutine> cached = routine_for(graph, device);
  std::vector<Handle> handles(outputs.size());
  {
    const std::scoped_lock lock(cached->mutex);
    cached->routine.run(device, graph.inputs, std::vector(outputs.size(), target), {}, handles);
  }
  ir::Values results;
  for (const Handle& handle : handles) {
    if (handle) results.push_back(handle->get());
  }
  return results;
}

/// A tensor that is merely computed from wrapped memory, even as an identity, still has to read it.
bool is_evaluated(const Handle& tensor, const ir::Value& value) {
  return value->binding && (tensor->wraps || !storage_of(value)->wrapped);
}

bool reads_wrapped_memory(const ir::Value& value) {
  return std::ranges::any_of(ir::topological_order({value}), [](const ir::Value& node) {
    return node->binding && storage_of(node)->wrapped;
  });
}

void evaluate_on(const Device& device, const std::vector<Handle>& tensors) {
  ir::Values lazy;
  std::map<ir::Value, std::size_t> positions;
  for (const Handle& tensor : tensors) {
    const ir::Value value = tensor->get();
    if (tensor->device != device || is_evaluated(tensor, value)) continue;
    if (positions.emplace(value, lazy.size()).second) lazy.push_back(value);
  }
  if (lazy.empty()) return;
  const ir::Values results = compute(lazy, device);
  for (const Handle& tensor : tensors) {
    const std::scoped_lock lock(tensor->mutex);
    const auto found = positions.find(tensor->value);
    if (found != positions.end() && !tensor->wraps && tensor->device == device)
      tensor->value = results[found->second];
  }
}

}  // namespace

void eval(const std::vector<Tensor>& tensors) {
  std::vector<Handle> handles;
  handles.reserve(tensors.size());
  for (const Tensor& tensor : tensors) handles.push_back(Access::handle(tensor));
  // In a trace everything is computed by the one plan, so there is nothing to queue.
  if (runtime::Trace::current() != nullptr) return;
  for (const Handle& tensor : handles) {
    if (!is_evaluated(tensor, tensor->get())) evaluate_on(tensor->device, handles);
  }
}

void Tensor::assign(const Tensor& source) const {
  const Device device = api::common_device({*this, source});
  if (source.dtype() != dtype()) {
    refuse("assign: cannot store {} in {}; convert it with astype",
           ops::describe(api::value_of(source)), ops::describe(api::value_of(*this)));
  }
  const ir::Shape sizes = api::value_of(*this)->shape;
  const auto broadcast = [&] { return ops::broadcast_to(api::value_of(source), sizes); };
  if (runtime::Trace* trace = runtime::Trace::current()) return trace->assign(state_, broadcast());
  if (state_ == source.state_) return;
  // Evaluating now keeps a loop of assignments from growing one graph without end.
  if (source.shape() == shape()) api::eval_operands({source});
  const ir::Value value = broadcast();
  if (state_->wraps) {
    compute({value}, device, state_);
  } else {
    state_->set(is_evaluated(state_, value) ? value : compute({value}, device).at(0));
  }
}

ir::Value api::evaluated(const Handle& tensor) {
  ir::Value value = tensor->get();
  for (; !is_evaluated(tensor, value); value = tensor->get()) evaluate_on(tensor->device, {tensor});
  return value;
}

ir::Value api::operand(const Handle& tensor) {
  ir::Value value = tensor->get();
  if (value->binding) return value;
  return reads_wrapped_memory(value) ? compute({value}, tensor->device).at(0) : evaluated(tensor);
}

void api::eval_operands(std::vector<Tensor> tensors) {
  std::erase_if(tensors,
                [](const Tensor& tensor) { return reads_wrapped_memory(value_of(tensor)); });
  eval(tensors);
}

void api::detach_readers(const Handle& wrapper) {
  const ir::Value node = wrapper->get();
  runtime::Storage& storage = *storage_of(node);
  device::Device& device = *Access::backend(wrapper->device);
  runtime::Storage copy;
  if (storage.strides.empty()) {
    copy = runtime::allocate_storage(device, storage.dtype, storage.shape);
    device.copy(copy.memory.get(), storage.memory.get(), storage.extent.end);
  } else {
    // Not through `compute`, whose routine for a plain copy may be the one that is calling.
    const ir::Value input = ir::input(node->dtype, node->shape);
    std::array<Handle, 1> results;
    runtime::Routine({{input}, {input}}, {}, false)
        .run(wrapper->device, {&node, 1}, std::array<Handle, 1>(), {}, results);
    copy = *storage_of(results[0]->get());
  }
  wrapper->set(runtime::bound_input(storage));
  storage = std::move(copy);
}

ir::Value api::bound_input(const model::Resident& resident) {
  return runtime::bound_input(
      {resident.memory, resident.dtype, resident.shape, {}, {0, resident.bytes()}});
}

model::Resident api::resident_of(const Tensor& tensor) {
  runtime::Trace::forbid("read a tensor's value");
  ir::Value value = operand(Access::handle(tensor));
  const bool aligned =
      Access::backend(tensor.device())->is_host() ||
      reinterpret_cast<std::uintptr_t>(storage_of(value)->memory.get()) % ir::full_alignment == 0;
  if (!aligned || !storage_of(value)->strides.empty() || storage_of(value)->image)
    value = compute({value}, tensor.device()).at(0);
  return {value->dtype, storage_of(value)->shape, storage_of(value)->memory};
}

}  // namespace frit
