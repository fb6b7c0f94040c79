#include <set>

#include "onnx/model.hpp"
#include "onnx/operators.hpp"

namespace frit::onnx {
namespace {

/// The size of a graph with every call replaced by the function's body.
struct Extent {
  int64_t nodes = 0;
  int call_depth = 0;
  int graph_depth = 0;
};

class Validator {
 public:
  explicit Validator(const Model& model) : model_(model) {}

  void run(const Graph& graph) {
    measure(graph, model_.opsets, 0, 0);
    if (unsupported_.empty()) return;
    std::string list;
    for (const std::string& op : unsupported_) list += (list.empty() ? "" : ", ") + op;
    refuse("it uses unsupported operators: {}", list);
  }

 private:
  static void check_depths(int calls, int graphs) {
    if (calls > max_function_depth) {
      refuse("functions are recursive or nest past the limit of {}", max_function_depth);
    }
    if (graphs > max_graph_depth) refuse("subgraphs nest past the limit of {}", max_graph_depth);
  }

  Extent measure(const Graph& graph, const Opsets& opsets, int calls, int graphs) {
    check_depths(calls, graphs);
    Extent extent;
    const auto include = [&](const Extent& part, int more_calls, int more_graphs) {
      extent.nodes += part.nodes;
      extent.call_depth = std::max(extent.call_depth, part.call_depth + more_calls);
      extent.graph_depth = std::max(extent.graph_depth, part.graph_depth + more_graphs);
      check_depths(calls + extent.call_depth, graphs + extent.graph_depth);
      if (extent.nodes > max_nodes) refuse("it expands past the limit of {} nodes", max_nodes);
    };
    for (const Node& node : graph.nodes) {
      include({.nodes = 1}, 0, 0);
      for (const Attribute& attribute : node.attributes) {
        if (attribute.graph) include(measure(*attribute.graph, opsets, calls, graphs + 1), 0, 1);
      }
      const auto called = model_.functions.find(node.op);
      if (called != model_.functions.end()) {
        const Function& function = called->second;
        if (!functions_.contains(&function)) {
          const Extent body = measure(function.body, function.opsets, calls + 1, graphs);
          functions_[&function] = body;
        }
        include(functions_[&function], 1, 0);
      } else if (find_operator(node.op) == nullptr) {
        unsupported_.insert(node.op);
      } else if (node.domain.empty()) {
        check_version(opsets.contains("") ? opsets : model_.opsets);
      }
    }
    return extent;
  }

  static void check_version(const Opsets& opsets) {
    if (!opsets.contains("")) refuse("it names no opset version");
    if (opsets.at("") < 1 || opsets.at("") > newest_opset) {
      refuse("it uses opset {}, and the newest that is supported is {}", opsets.at(""),
             newest_opset);
    }
  }

  const Model& model_;
  std::map<const Function*, Extent> functions_;
  std::set<std::string> unsupported_;
};

}  // namespace

void validate_nodes(const Model& model, const Graph& graph) { Validator(model).run(graph); }

void validate(const Model& model) {
  if (model.graph.outputs.empty())
    refuse("it has no graph with outputs, so it is not an ONNX model");
  validate_nodes(model, model.graph);
  for (const Port& port : model.graph.inputs) {
    try {
      element_numbered(port.element);
    } catch (const InputError& error) {
      refuse("input '{}': {}", port.name, error.what());
    }
  }
}

}  // namespace frit::onnx
