// A collective is opaque, as a user's kernel is, and so leaves the rest of the graph free to fuse.
#include <unordered_map>
#include <utility>

#include "ir/collective.hpp"
#include "passes/collectives.hpp"

namespace frit::passes {
namespace {

/// Its tensors are the sources, and then the destinations unless it works in place. All count as
/// written, so that the sources are its own while it runs. A last input, which is no tensor, is the
/// collective before it.
ir::Value launch_of(const ir::Collective& collective, ir::Values tensors,
                    const ir::Value& earlier) {
  const int sources = count(tensors);
  ir::ForeignCall call{.name = std::string(ranks::name_of(collective.kind)),
                       .target = std::string(ir::collective_target),
                       .entry = "start"};
  const auto add_number = [&](const ir::Expr& number) { call.arguments.push_back({-1, number}); };
  for (const int number : {static_cast<int>(collective.kind), collective.ranks, sources})
    add_number(number);
  for (int i = 0; i < sources; ++i) {
    const ir::Value source = tensors[i];
    const bool is_in_place = ranks::is_in_place(collective.kind);
    if (!is_in_place)
      tensors.push_back(
          ir::formula(collective.result_shape(source->shape), ir::number(source->dtype, 0)));
    add_number(static_cast<int>(source->dtype));
    add_number(collective.peers[i]);
    call.arguments.push_back({i});
    call.arguments.push_back({is_in_place ? i : sources + i});
    add_number(source->rank());
    for (const ir::Expr& size : source->shape) add_number(size);
  }
  call.tensors.resize(tensors.size(), {.written = true});
  const ir::Value launch =
      ir::call_foreign(std::make_shared<const ir::ForeignCall>(std::move(call)), tensors)[0]
          ->inputs[0];
  if (earlier) tensors.push_back(earlier);
  return ir::with_inputs(launch, tensors);
}

}  // namespace

int lower_collectives(ir::Graph& graph) {
  if (!ir::communicates(graph)) return 0;
  std::unordered_map<const ir::Node*, ir::Value> copies;
  ir::Value last;
  graph = ir::replaced(graph, [&](const ir::Value& node) {
    ir::Values inputs;
    for (const ir::Value& input : node->inputs) inputs.push_back(copies.at(input.get()));
    ir::Value& copy = copies[node.get()];
    if (ir::is_collective(*node))
      return copy = last = launch_of(ir::Collective::of(*node), inputs, last);
    if (node->primitive != ir::Primitive::result) return copy = ir::with_inputs(node, inputs);
    const auto result = std::make_shared<ir::Node>(*ir::with_inputs(node, inputs));
    result->primitive = ir::Primitive::foreign_result;
    result->axes[0] += count(inputs[0]->foreign->tensors) - count(node->inputs[0]->inputs);
    return copy = result;
  });
  graph.outputs.insert(graph.outputs.end(), graph.effects.begin(), graph.effects.end());
  return count(std::exchange(graph.effects, {}));
}

}  // namespace frit::passes
