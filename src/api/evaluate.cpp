#include <algorithm>
#include <list>

#include "api/access.hpp"
#include "compile.hpp"
#include "support/error.hpp"
#include "tensor/views.hpp"

namespace frit {
namespace {

using api::Access;

/// The executables of recent evaluations, by what they compute and where.
class ExecutableCache {
 public:
  std::shared_ptr<plan::Executable> get(const ir::Graph& graph, const Device& device) {
    const Digest digest = ir::digest_of(graph);
    {
      const std::scoped_lock lock(mutex_);
      const auto found = std::ranges::find_if(entries_, [&](const Entry& entry) {
        return entry.digest == digest && entry.device == device;
      });
      if (found != entries_.end()) {
        entries_.splice(entries_.begin(), entries_, found);
        return found->executable;
      }
    }
    auto executable = prepare(graph, Access::backend(device), {});
    const std::scoped_lock lock(mutex_);
    entries_.push_front({digest, device, executable});
    if (entries_.size() > capacity) entries_.pop_back();
    return executable;
  }

 private:
  struct Entry {
    Digest digest;
    Device device;
    std::shared_ptr<plan::Executable> executable;
  };

  static constexpr std::size_t capacity = 64;  // Each keeps its arena.
  std::mutex mutex_;
  std::list<Entry> entries_;  ///< the most recently used first
};

ExecutableCache& executables() {
  // Never destroyed, since a GPU driver may be gone by the time that static destructors run.
  static auto* cache = new ExecutableCache;
  return *cache;
}

bool is_evaluated(const ir::Value& value) { return value->primitive == ir::Primitive::input; }

/// Input nodes for the results of `outputs`.
ir::Values compute(const ir::Values& outputs, const Device& device) {
  ir::Graph graph{.outputs = outputs};
  std::vector<std::byte*> addresses;
  for (const ir::Value& node : ir::topological_order(outputs)) {
    if (!is_evaluated(node)) continue;
    graph.inputs.push_back(node);
    addresses.push_back(static_cast<std::byte*>(node->binding.get()));
  }
  ir::Values results;
  for (const ir::Value& output : outputs) {
    const model::Resident resident = model::allocate(*Access::backend(device), output->dtype,
                                                     ir::known_shape(output->shape).value());
    addresses.push_back(resident.memory.get());
    results.push_back(api::bound_input(resident));
  }
  executables().get(graph, device)->run(addresses, {});
  return results;
}

void evaluate_on(const Device& device, const std::vector<Tensor>& tensors) {
  ir::Values lazy;
  std::map<ir::Value, std::size_t> positions;
  for (const Tensor& tensor : tensors) {
    const ir::Value value = api::value_of(tensor);
    if (tensor.device() != device || is_evaluated(value)) continue;
    if (positions.emplace(value, lazy.size()).second) lazy.push_back(value);
  }
  if (lazy.empty()) return;
  const ir::Values results = compute(lazy, device);
  for (const Tensor& tensor : tensors) {
    auto& state = Access::state(tensor);
    const std::scoped_lock lock(state.mutex);
    const auto found = positions.find(state.value);
    if (found != positions.end()) state.value = results[found->second];
  }
}

}  // namespace

void eval(const std::vector<Tensor>& tensors) {
  for (const Tensor& tensor : tensors) {
    if (!is_evaluated(api::value_of(tensor))) evaluate_on(tensor.device(), tensors);
  }
}

void Tensor::assign(const Tensor& source) const {
  api::common_device({*this, source});
  const ir::Value old = api::value_of(*this);
  ir::Value value = api::value_of(source);
  if (value->dtype != old->dtype) {
    refuse("assign: cannot store {} in {}; convert it with astype", ops::describe(value),
           ops::describe(old));
  }
  value = ops::broadcast_to(value, old->shape);
  const std::scoped_lock lock(state_->mutex);
  state_->value = value;
}

ir::Value api::bound_input(const model::Resident& resident) {
  return ir::input(resident.dtype, ir::to_shape(resident.shape), resident.memory);
}

model::Resident api::resident_of(const Tensor& tensor) {
  ir::Value value = value_of(tensor);
  for (; !is_evaluated(value); value = value_of(tensor)) eval({tensor});
  return {value->dtype, ir::known_shape(value->shape).value(),
          std::static_pointer_cast<std::byte>(value->binding)};
}

}  // namespace frit
