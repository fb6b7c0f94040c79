#include "onnx/support.hpp"

#include <algorithm>

#include "onnx/importer.hpp"
#include "onnx/order.hpp"
#include "ops/shape.hpp"
#include "support/error.hpp"

namespace frit::onnx {
namespace {

/// Only a call could tell what a node does.
struct NeedsInputs {};

class Survey {
 public:
  explicit Survey(const Model& model)
      : model_(model), importer_(model, ir::input(u64, {})), scope_{nullptr, &model.opsets} {
    const Graph& graph = *(scope_.graph = &model.graph);
    for (const auto* ports : {&graph.values, &graph.outputs, &graph.inputs}) {
      for (const Port& port : *ports) declared_[port.name] = &port;
    }
    for (const Port& port : graph.inputs) assume_declared(port.name);
  }

  /// Refuses the node if frit cannot run it.
  void examine(const Node& node) {
    if (!node.refusal.empty()) refuse("{}", node.refusal);
    Graph alone{.nodes = {node}};
    validate_nodes(model_, alone);
    const Names uses = uses_of(node);
    for (const Names* names : {&uses, &node.outputs}) {
      for (const Name name : *names) check_type(name);
    }
    if (!std::ranges::all_of(uses, [&](Name name) { return is_known(name); })) return;
    for (const Name name : node.outputs) {
      if (!name.empty()) alone.outputs.push_back({name});
    }
    try {
      const Items results = importer_.run(alone, {}, scope_);
      for (int i = 0; i < count(results); ++i) check_result(alone.outputs[i].name, results[i]);
      for (int i = 0; i < count(results); ++i) scope_.items[alone.outputs[i].name] = results[i];
    } catch (const NeedsInputs&) {  // NOLINT(bugprone-empty-catch): it passes by its types
    }
  }

  /// Lets a value that was not computed stand as an input, if its type and rank are declared.
  void assume_declared(Name name) {
    if (is_known(name) || !declared_.contains(name)) return;
    const Port& port = *declared_.at(name);
    if (!port.shape || port.sequence || port.optional) return;
    try {
      const Element element = element_numbered(port.element);
      ir::Shape shape;
      for (const Dimension& dimension : *port.shape) shape.push_back(size_for(dimension));
      ops::check_shape("an input", shape);
      scope_.items[name] = {ir::input(storage_type(element), shape), element};
    } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): its readers report the type
    }
  }

 private:
  [[nodiscard]] bool is_known(Name name) const {
    return name.empty() || scope_.items.contains(name) || model_.graph.initializers.contains(name);
  }

  ir::Expr size_for(const Dimension& dimension) {
    if (dimension.size >= 0) return dimension.size;
    const std::string name = dimension.name.empty() ? fmt::format("unnamed {}", unnamed_++)
                                                    : fmt::format("named {}", dimension.name);
    return ir::open_symbol(name, 0, ops::typical_length);
  }

  void check_type(Name name) const {
    if (model_.graph.unread.contains(name)) refuse("{}", model_.graph.unread.at(name));
    if (declared_.contains(name) && declared_.at(name)->element != 0)
      element_numbered(declared_.at(name)->element);
  }

  /// A float of another width is no fault, since a model's outputs are converted.
  void check_result(Name name, const Item& result) const {
    if (!result.value || !declared_.contains(name) || declared_.at(name)->element == 0) return;
    const DType wanted = storage_type(element_numbered(declared_.at(name)->element));
    const DType dtype = result.value->dtype;
    if (dtype != wanted && !(is_float(dtype) && is_float(wanted)))
      refuse("'{}' is declared as {}, but is {}", name, name_of(wanted), name_of(dtype));
  }

  const Model& model_;
  Importer importer_;
  Importer::Scope scope_;
  std::map<Name, const Port*> declared_;
  int unnamed_ = 0;
};

}  // namespace

std::map<int, std::string> unsupported_nodes(const Model& model) {
  ops::Tracing tracing({}, {[](const ir::Value&) -> ir::Array { throw NeedsInputs(); }});
  Survey survey(model);
  std::map<int, std::string> refusals;
  for (const Node& node : model.graph.nodes) {
    try {
      survey.examine(node);
    } catch (const InputError& error) {
      refusals[node.position] = error.what();
    }
    for (const Name name : node.outputs) survey.assume_declared(name);
  }
  return refusals;
}

}  // namespace frit::onnx
