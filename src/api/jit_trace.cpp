#include "api/jit_trace.hpp"

#include <algorithm>

#include "api/access.hpp"
#include "runtime/stream.hpp"
#include "support/error.hpp"

namespace frit::api {

namespace {

/// Has the plan refuse the calls that the trace does not serve.
void add_requirements(ir::Graph& graph, const ir::Exprs& assumptions) {
  ir::Values requirements;
  for (const ir::Expr& test : assumptions) {
    requirements.push_back(ir::control_node(
        ir::Primitive::require, {.test = test, .subject = "the saved jit function"}, {}));
  }
  graph.effects.insert(graph.effects.begin(), requirements.begin(), requirements.end());
}

/// A plan learns its open sizes from its inputs alone.
void require_given_sizes(const ir::Values& arguments, const ir::Values& inputs) {
  const ir::Exprs given = ir::symbols_of({inputs, {}});
  for (const ir::Expr& symbol : ir::symbols_of({arguments, {}})) {
    if (std::ranges::count(given, symbol) > 0) continue;
    refuse(
        "the open size '{}' is only in an argument that the function writes, so a plan would not "
        "know it; give it the name of an input's size",
        symbol->name);
  }
}

}  // namespace

std::shared_ptr<runtime::Routine> JitTrace::routine_for(runtime::Function& function,
                                                        const std::vector<Handle>& inputs) {
  if (weight_slots.empty()) return routine;
  const std::scoped_lock lock(mutex);
  const auto is_given = [&](const std::weak_ptr<runtime::TensorState>& weight, int slot) {
    return !weight.owner_before(inputs[slot]) && !inputs[slot].owner_before(weight);
  };
  const runtime::TensorState* first = inputs[weight_slots[0]].get();
  for (auto [entry, end] = bindings.equal_range(first); entry != end; ++entry) {
    if (!std::ranges::equal(entry->second.weights, weight_slots, is_given)) continue;
    latest = entry->second.routine;
    return entry->second.routine;
  }
  std::erase_if(bindings, [](const auto& entry) {
    return std::ranges::any_of(entry.second.weights,
                               [](const auto& weight) { return weight.expired(); });
  });
  Binding binding;
  runtime::Routine::Traits traits{.shares_weights = true, .assumptions = assumptions, .code = code};
  for (const int slot : weight_slots) {
    binding.weights.emplace_back(inputs[slot]);
    traits.weights[slot] = inputs[slot]->constant.value_or(ir::Array());
  }
  latest = binding.routine =
      function.make_routine(stream->device, routine->graph(), std::move(traits));
  return bindings.emplace(first, std::move(binding))->second.routine;
}

Saved describe_plan(JitTrace& trace) {
  const std::scoped_lock lock(trace.mutex);
  const std::shared_ptr<runtime::Routine> last = trace.latest.lock();
  runtime::Routine& routine = last ? *last : *trace.routine;
  const ir::Graph graph = routine.complete_graph();
  const CompileRequest request = routine.request(routine.latest_layouts());
  const ir::Layouts& used = request.layouts;
  Saved saved{trace.stream->device, {.options = request.options}, request.shares_weights};
  plan::Contents& contents = saved.contents;
  const int results = trace.results - trace.demands;
  ir::Graph kept{{}, {graph.outputs.begin(), graph.outputs.begin() + results}, graph.effects};
  ir::Layouts output_layouts(results);
  std::vector<std::pair<int, int>> updated;
  std::map<ir::Value, ir::Value> weights;
  for (int s = 0, output = trace.results; s < count(trace.slots);
       output += trace.slots[s++].assigned ? 1 : 0) {
    const JitTrace::Slot& slot = trace.slots[s];
    if (std::ranges::count(trace.weight_slots, s) > 0) continue;
    const Handle capture = slot.capture.lock();
    if (slot.argument < 0 && !capture)
      refuse(
          "a tensor that the jit function captured is gone; call the function again before "
          "saving it");
    if (slot.has_two_roles)
      refuse(
          "the last call of the jit function had one tensor in two roles, which a plan would "
          "keep; call it with distinct tensors before saving it");
    if (slot.argument < 0 && capture->wraps() && slot.assigned)
      refuse(
          "a plan cannot refer to wrapped memory that the jit function captured and writes; pass "
          "it as an argument");
    if (slot.argument < 0 && !slot.assigned) {
      if (routine.reads(s))
        weights[graph.inputs[s]] = ir::constant(download(Access::wrap(capture)));
    } else if (slot.argument >= 0 && slot.assigned && !routine.reads(s)) {
      kept.outputs.push_back(graph.outputs[output]);
      output_layouts.push_back({used[graph.inputs.size() + output].strides,
                                used[graph.inputs.size() + output].alignment});
    } else {
      if (slot.assigned) updated.emplace_back(count(kept.inputs), output);
      kept.inputs.push_back(graph.inputs[s]);
      contents.inputs.push_back({slot.argument < 0 ? "" : fmt::format("input{}", slot.argument)});
      if (slot.argument < 0) contents.inputs.back().state = download(Access::wrap(capture));
      contents.layouts.push_back(slot.argument < 0 ? ir::Layout() : used[s]);
    }
  }
  require_given_sizes(graph.inputs, kept.inputs);
  add_requirements(kept, trace.assumptions);
  if (!trace.assumptions.empty()) saved.test_sizes = trace.sizes;
  while (contents.outputs.size() < kept.outputs.size())
    contents.outputs.push_back(fmt::format("output{}", contents.outputs.size()));
  for (const auto& [input, output] : updated) {
    contents.inputs[input].updated_by = count(kept.outputs);
    kept.outputs.push_back(graph.outputs[output]);
    output_layouts.push_back(contents.layouts[input]);
    output_layouts.back().overlaps = !contents.inputs[input].state;
    if (contents.inputs[input].state && routine.updates(output) >= 0 &&
        graph.inputs[routine.updates(output)] == kept.inputs[input])
      output_layouts.back().replaces = input;
  }
  contents.layouts.insert(contents.layouts.end(), output_layouts.begin(), output_layouts.end());
  for (const auto& entry : trace.scalars) contents.scalars.push_back(entry.second);
  contents.graph = ir::replaced(kept, [&](const ir::Value& node) {
    return weights.contains(node) ? weights[node] : nullptr;
  });
  return saved;
}

}  // namespace frit::api
