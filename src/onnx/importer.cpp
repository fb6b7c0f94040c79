#include "onnx/importer.hpp"

#include "onnx/operators.hpp"
#include "onnx/order.hpp"
#include "support/progress.hpp"
#include "support/scope.hpp"

namespace frit::onnx {
namespace {

/// An error that already names its node.
class NodeError : public InputError {
 public:
  using InputError::InputError;
};

/// For each node, the names that no later node or output reads.
std::vector<Names> last_uses(const Graph& graph) {
  std::map<Name, int> last;
  for (int position = 0; position < count(graph.nodes); ++position) {
    for (const Name name : graph.nodes[position].outputs) last[name] = position;
    for (const Name name : uses_of(graph.nodes[position])) last[name] = position;
  }
  for (const Port& port : graph.outputs) last.erase(port.name);
  std::vector<Names> result(graph.nodes.size());
  for (const auto& [name, position] : last) result[position].push_back(name);
  return result;
}

Item listed(const Item& item) { return item.cut ? item.cut->listed() : item; }

Importer::Attributes resolve_attributes(const Node& node, const Importer::Attributes* caller) {
  Importer::Attributes attributes;
  for (const Attribute& attribute : node.attributes) {
    if (attribute.reference.empty()) {
      attributes[attribute.name] = &attribute;
    } else if (caller != nullptr && caller->contains(attribute.reference)) {
      attributes[attribute.name] = caller->at(attribute.reference);
    }
  }
  return attributes;
}

}  // namespace

std::string title_of(const Node& node) {
  return std::string(node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name);
}

Items Importer::run(Items inputs) {
  const Graph& graph = model_.graph;
  Scope scope{.opsets = &model_.opsets, .graph = &graph};
  for (int position = count(graph.inputs); position < count(inputs); ++position) {
    if (inputs[position].present())
      scope.items[graph.defaulted.at(position - graph.inputs.size()).name] = inputs[position];
  }
  return run_scope(std::move(scope), std::move(inputs));
}

Items Importer::run(const Graph& graph, Items inputs, const Scope& outer) {
  if (inputs.size() != graph.inputs.size()) {
    refuse("its subgraph takes {} inputs, but gets {}", graph.inputs.size(), inputs.size());
  }
  return run_scope({&outer, outer.opsets, outer.caller, &graph}, std::move(inputs));
}

ir::Value Importer::next_seed() {
  FRIT_ASSERT(serial_);
  constexpr std::uint64_t golden_ratio = 0x9E3779B97F4A7C15;  // Its multiples stay far apart.
  return serial_ + golden_ratio * seeds_++;
}

Items Importer::in_trip(const ir::Expr& trip, const std::function<Items()>& body) {
  if (!serial_) return body();
  constexpr std::uint64_t odd = 0xD1B54A32D192ED03;
  const ir::Value outer = serial_;
  const AtExit restore([&] { serial_ = outer; });
  serial_ = serial_ * odd + (astype(from_size(trip), u64) + 1) * (std::uint64_t{1} << 32);
  return body();
}

Items Importer::run_scope(Scope scope, Items inputs) {
  const Graph& graph = *scope.graph;
  nodes_ += std::max(count(graph.nodes), 1);
  if (nodes_ > max_nodes) refuse("its loops unroll past the limit of {} nodes", max_nodes);
  inputs.resize(graph.inputs.size());
  for (int position = 0; position < count(inputs); ++position) {
    scope.items[graph.inputs[position].name] = std::move(inputs[position]);
  }
  // Dead values are dropped, so that a stage does not keep them for later stages.
  const std::vector<Names> dead = last_uses(graph);
  Activity importing("importing", count(graph.nodes));
  for (int position = 0; position < count(graph.nodes); ++position) {
    const Node& node = graph.nodes[position];
    try {
      Tracing::set_subject(fmt::format("node '{}' ({})", title_of(node), node.op));
      Items outputs = run_node(node, scope);
      for (int index = 0; index < count(node.outputs); ++index) {
        if (node.outputs[index].empty()) continue;
        if (index >= count(outputs)) refuse("its output {} is not supported", index);
        finish(outputs[index], title_of(node));
        scope.items[node.outputs[index]] = std::move(outputs[index]);
      }
    } catch (const IndexError&) {
      throw;  // its check names the node
    } catch (const NodeError&) {
      throw;
    } catch (const InputError& error) {
      throw NodeError(fmt::format("node '{}' ({}): {}", title_of(node), node.op, error.what()));
    }
    for (const Name name : dead[position]) scope.items.erase(name);
    importing.advance();
  }
  Items outputs;
  for (const Port& port : graph.outputs) outputs.push_back(listed(look_up(port.name, scope)));
  return outputs;
}

Items Importer::run_node(const Node& node, const Scope& scope) {
  Items inputs;
  const bool reads_cuts = node.op == "SequenceAt" || node.op == "SequenceLength";
  for (const Name name : node.inputs) {
    const Item input = look_up(name, scope);
    inputs.push_back(reads_cuts ? input : listed(input));
  }
  Attributes attributes = resolve_attributes(node, scope.caller);
  if (const auto called = model_.functions.find(node.op); called != model_.functions.end()) {
    const Function& function = called->second;
    for (const Attribute& fallback : function.defaults)
      attributes.emplace(fallback.name, &fallback);
    return run_scope({nullptr, &function.opsets, &attributes, &function.body}, std::move(inputs));
  }
  const Operator* found = find_operator(node.op);
  if (found == nullptr) refuse("the operator is not supported");
  const Opsets& opsets = scope.opsets->contains(node.domain) ? *scope.opsets : model_.opsets;
  Call call{*this,
            scope,
            node,
            opsets.contains(node.domain) ? opsets.at(node.domain) : 1,
            std::move(attributes),
            std::move(inputs)};
  return apply(*found, call);
}

Item Importer::look_up(Name name, const Scope& scope) {
  if (name.empty()) return {};
  for (const Scope* level = &scope; level != nullptr; level = level->parent) {
    for (const auto* items : {&level->items, &level->graph->initializers}) {
      const auto found = items->find(name);
      if (found == items->end()) continue;
      const Item& item = found->second;
      // The oracle may have revealed the value since it was made.
      return item.value ? Item(constant_folder_.fold(item.value), item.narrow) : item;
    }
  }
  refuse("'{}' is used before anything defines it", name);
}

void Importer::finish(Item& output, const std::string& origin) {
  if (!output.value) return;
  ops::check_shape("its result", output.value->shape);
  const int64_t bytes = ir::product(output.value->shape).known().value_or(0) *
                        static_cast<int64_t>(size_of(output.value->dtype));
  if (bytes > max_constant_bytes && output.value->primitive != ir::Primitive::constant &&
      constant_folder_.is_constant(output.value)) {
    refuse("the constant {} is past the limit of {} GiB", ops::describe(output.value),
           max_constant_bytes >> 30);
  }
  output.value = constant_folder_.fold(output.value);
  ir::label({output.value}, origin);
}

}  // namespace frit::onnx
