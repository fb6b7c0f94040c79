#include "runtime/shared_code.hpp"

#include "compiler/host_maps.hpp"
#include "support/memory.hpp"

namespace frit::runtime {

ir::Graph with_weights(const ir::Graph& graph, const LateWeights& weights) {
  if (weights.empty()) return graph;
  std::map<ir::Value, ir::Value> constants;
  for (const auto& [position, elements] : weights)
    constants[graph.inputs[position]] = ir::constant(elements);
  ir::Graph bound = ir::replaced({{}, graph.outputs, graph.effects}, [&](const ir::Value& node) {
    return constants.contains(node) ? constants[node] : nullptr;
  });
  bound.inputs = graph.inputs;
  return bound;
}

std::shared_ptr<plan::Executable> SharedCode::build(const ir::Graph& graph,
                                                    const LateWeights& weights,
                                                    const std::shared_ptr<PlanMemory>& memory,
                                                    CompileRequest request) {
  const Target& target = memory->device->target();
  if (target.interprets || request.options.tune || !is_one_list(graph, target))
    return build_executable(with_weights(graph, weights), memory, request);
  const std::scoped_lock lock(mutex_);
  std::shared_ptr<Code> code = codes_.find([&](const Code& known) {
    return known.layouts == request.layouts && known.wide == request.wide_indices;
  });
  if (!code) {
    for (const auto& entry : weights) request.late_weights.push_back(entry.first);
    code = std::make_shared<Code>(Code{request.layouts,
                                       request.wide_indices,
                                       compile(graph, target, request),
                                       {},
                                       host_map_runner()});
    code->plan.sources = {};
    code->modules = load_modules(code->plan, *memory->device);
    codes_.add(code, [](const Code& /*other*/) { return false; });
    release_free_memory();
  }
  plan::Weights packing = code->plan.packing;
  for (ir::Buffer& buffer : packing.buffers) {
    if (buffer.role == ir::Role::constant && !buffer.data.data)
      buffer.data = weights.at(buffer.position);
  }
  const WeightStore::Places places = memory->weights.pack(packing, code->run_map, true);
  release_free_memory();
  return instantiate(code->plan, memory, places, code->modules);
}

}  // namespace frit::runtime
