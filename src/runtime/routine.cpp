#include "runtime/routine.hpp"

#include <algorithm>
#include <unordered_set>

#include "runtime/executor.hpp"
#include "support/error.hpp"
#include "support/scope.hpp"

namespace frit::runtime {
namespace {

constexpr std::size_t most_variants = 16;
constexpr std::size_t most_recycled = 8;

std::uintptr_t address_of(const Storage& storage) {
  return reinterpret_cast<std::uintptr_t>(storage.memory.get());
}

/// The input that an output is after scatters and users' kernels have changed it, or null.
ir::Value updated_input(ir::Value node) {
  const ir::Value output = node;
  while (node->primitive == ir::Primitive::scatter ||
         node->primitive == ir::Primitive::foreign_result) {
    node = ir::Value(node->primitive == ir::Primitive::scatter
                         ? node->inputs[0]
                         : node->inputs[0]->inputs[node->axes[0]]);
  }
  return node == output ? nullptr : node;
}

}  // namespace

Routine::Routine(ir::Graph graph, CompileOptions options, bool recycles,
                 std::function<ir::Graph()> complete)
    : graph_(std::move(graph)),
      options_(std::move(options)),
      recycles_(recycles),
      complete_(std::move(complete)),
      pools_(graph_.outputs.size()),
      layouts_(graph_.inputs.size() + graph_.outputs.size()),
      addresses_(layouts_.size()),
      outputs_(graph_.outputs.size()) {
  const ir::Values nodes = ir::topological_order(graph_.outputs);
  const std::unordered_set<ir::Value> used(nodes.begin(), nodes.end());
  for (const ir::Value& input : graph_.inputs) reads_.push_back(used.contains(input));
  for (const ir::Value& output : graph_.outputs) {
    const auto input = std::find(graph_.inputs.begin(), graph_.inputs.end(), updated_input(output));
    updates_.push_back(
        input == graph_.inputs.end() ? -1 : static_cast<int>(input - graph_.inputs.begin()));
  }
}

Routine::~Routine() {
  for (const std::vector<Recycled>& pool : pools_) {
    for (const Recycled& entry : pool) {
      if (entry.handle) entry.handle->pooled = false;
    }
  }
}

void Routine::update_in_place(device::Device& device, std::span<const ir::Value> inputs,
                              int output) {
  const int input = updates_[output];
  const Storage& old = *storage_of(inputs[input]);
  constexpr int own_references = 2;  // the tensor's and the caller's
  const bool shared = inputs[input].use_count() > own_references || old.memory.use_count() > 1;
  outputs_[output].node =
      shared ? bound_input(allocate_storage(device, old.dtype, old.shape)) : inputs[input];
  const Storage& storage = *storage_of(outputs_[output].node);
  if (shared) device.copy(storage.memory.get(), old.memory.get(), old.extent.end);
  bind(input, &storage, true);
  bind(count(inputs) + output, &storage, true);
  layouts_[inputs.size() + output].replaces = input;
}

void Routine::adopt(ir::Layouts layouts, std::shared_ptr<plan::Executable> executable) {
  if (variants_.size() == most_variants) variants_.pop_back();
  variants_.emplace(variants_.begin(), std::move(layouts), std::move(executable));
}

void Routine::bind(int position, const Storage* storage, bool is_host) {
  ir::Layout& layout = layouts_[position];
  addresses_[position] = storage == nullptr ? nullptr : storage->memory.get();
  layout.strides.clear();
  layout.alignment = ir::full_alignment;
  layout.replaces = -1;
  layout.overlaps = false;
  layout.image = storage != nullptr && storage->image;
  if (storage == nullptr) return;
  layout.strides = storage->strides;
  if (!is_host && address_of(*storage) % ir::full_alignment != 0)
    layout.alignment = static_cast<int>(size_of(storage->dtype));
}

void Routine::note_overlaps(std::span<const ir::Value> inputs, int output) {
  const Storage& written = *storage_of(outputs_[output].node);
  ir::Layout& layout = layouts_[inputs.size() + output];
  for (int i = 0; i < count(inputs); ++i) {
    const Storage* read = reads_[i] ? storage_of(inputs[i]) : nullptr;
    if (read == nullptr || !may_collide(*read, written)) continue;
    const bool same = read->memory == written.memory && read->dtype == written.dtype &&
                      read->shape == written.shape && read->strides == written.strides;
    layout.overlaps = layout.overlaps || !same || layout.replaces >= 0;
    layout.replaces = layout.overlaps ? -1 : i;
  }
  for (int earlier = 0; earlier < output; ++earlier) {
    if (may_collide(*storage_of(outputs_[earlier].node), written)) {
      refuse("one call writes two tensors that share memory at {}",
             static_cast<const void*>(written.memory.get()));
    }
  }
}

void Routine::choose_variant(const std::shared_ptr<device::Device>& device) {
  const auto found = std::find_if(variants_.begin(), variants_.end(), [&](const auto& variant) {
    for (int i = 0; i < count(layouts_); ++i) {
      if ((i >= count(reads_) || reads_[i]) && !variant.first[i].admits(layouts_[i])) return false;
    }
    return true;
  });
  if (found != variants_.end()) {
    std::rotate(variants_.begin(), found, found + 1);
    return;
  }
  try {
    adopt(layouts_, build_executable(complete_graph(), device, {options_, layouts_}));
  } catch (const InputError& error) {
    if (!complete_) throw;
    refuse(
        "the plan has no code for these tensors' strides, alignment or overlap, and cannot compile "
        "any: {}",
        error.what());
  }
}

Routine::Recycled Routine::take_output(device::Device& device, int output,
                                       const ir::SymbolValues& symbols) {
  const ir::Value& node = graph_.outputs[output];
  shape_.clear();
  for (const ir::Expr& size : node->shape) shape_.push_back(ir::evaluate_size(size, symbols));
  std::vector<Recycled>& pool = pools_[output];
  for (auto entry = pool.begin(); entry != pool.end(); ++entry) {
    if (entry->handle.use_count() > 1) continue;
    if (const Handle handle = entry->handle) {
      handle->set(nullptr);
      // A trace that captured the handle must see it end.
      if (handle->captured || handle->wraps) entry->handle.reset();
    }
    if (entry->node.use_count() > 1 || storage_of(entry->node)->memory.use_count() > 1) continue;
    if (storage_of(entry->node)->shape == shape_) {
      // Copying a reference orders this thread after the one that dropped the last.
      const device::Memory memory = storage_of(entry->node)->memory;
      return *entry;
    }
    if (pool.size() == most_recycled) {
      pool.erase(entry);
      break;
    }
  }
  Recycled fresh{
      bound_input(allocate_storage(device, node->dtype, ir::evaluate_shape(node->shape, symbols)))};
  if (!recycles_) return fresh;
  // Results that are kept for long leave the pool, to make room for those that come back.
  if (pool.size() == most_recycled) {
    if (pool.front().handle) pool.front().handle->pooled = false;
    pool.erase(pool.begin());
  }
  return pool.emplace_back(std::move(fresh));
}

Handle Routine::hand_out(const Device& device, int output) {
  Recycled& result = outputs_[output];
  if (result.handle) {
    result.handle->set(result.node);
    return result.handle;
  }
  Handle handle = api::Access::make_handle(result.node, device);
  for (Recycled& entry : pools_[output]) {
    if (entry.node != result.node) continue;
    entry.handle = handle;
    handle->pooled = true;
  }
  return handle;
}

void Routine::run(const Device& device, std::span<const ir::Value> inputs,
                  std::span<const Handle> targets, const ir::SymbolValues& symbols,
                  std::span<Handle> results) {
  const std::shared_ptr<device::Device>& backend = api::Access::backend(device);
  const bool is_host = backend->is_host();
  const AtExit releasing([this] { std::fill(outputs_.begin(), outputs_.end(), Recycled()); });
  for (int i = 0; i < count(inputs); ++i)
    bind(i, reads_[i] ? storage_of(inputs[i]) : nullptr, is_host);
  for (int o = 0; o < count(outputs_); ++o) {
    const bool in_place = targets[o] && targets[o]->wraps;
    if (targets[o] && !in_place && updates_[o] >= 0 && targets[o]->get() == inputs[updates_[o]] &&
        !storage_of(inputs[updates_[o]])->wrapped) {
      update_in_place(*backend, inputs, o);
      continue;
    }
    outputs_[o] = in_place ? Recycled{targets[o]->get()} : take_output(*backend, o, symbols);
    const Storage& storage = *storage_of(outputs_[o].node);
    bind(count(inputs) + o, &storage, is_host);
    if (!in_place) continue;
    if (storage.read_only)
      refuse(
          "cannot write to wrapped memory that is const, or whose strides make elements share a "
          "place");
    note_overlaps(inputs, o);
  }
  choose_variant(backend);
  for (int o = 0; o < count(outputs_); ++o) {
    if (!targets[o] || !targets[o]->wraps) continue;
    const auto own_references = 2 + std::count(inputs.begin(), inputs.end(), outputs_[o].node);
    if (outputs_[o].node.use_count() > own_references) api::detach_readers(targets[o]);
  }
  executable()->run(addresses_, symbols);
  for (int o = 0; o < count(outputs_); ++o) {
    if (!targets[o]) {
      results[o] = hand_out(device, o);
    } else if (!targets[o]->wraps) {
      targets[o]->set(outputs_[o].node);
    }
  }
}

}  // namespace frit::runtime
