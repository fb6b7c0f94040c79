#include "claims.hpp"

#include <algorithm>
#include <cmath>
#include <span>

#include "elements.hpp"
#include "model_writer.hpp"

namespace frit::plugin {
namespace {

/// Each group would start frit's sequence of numbers anew, and so repeat the others' draws.
bool draws_numbers(const OrtNode* node) {
  const std::string_view op = get(ort().Node_GetOperatorType, node);
  if (op != "Dropout") return op.starts_with("Random") || op == "Multinomial" || op == "Bernoulli";
  const Values inputs = inputs_of(node);
  if (inputs.size() < 3 || inputs[2] == nullptr) return false;
  if (!is_constant(inputs[2])) return true;
  const Array training(get(ort().ValueInfo_GetInitializerValue, inputs[2]));
  return training.bytes != 1 || *static_cast<const char*>(training.data) != 0;
}

bool is_writable(const OrtOpAttr* attribute) {
  OrtOpAttrType type = ORT_OP_ATTR_UNDEFINED;
  if (OrtStatus* status = ort().OpAttr_GetType(attribute, &type)) ort().ReleaseStatus(status);
  if (type != ORT_OP_ATTR_TENSOR) return type != ORT_OP_ATTR_UNDEFINED && type != ORT_OP_ATTR_GRAPH;
  try {
    const Owned<OrtValue> value(get(ort().OpAttr_GetTensorAttributeAsOrtValue, attribute),
                                ort().ReleaseValue);
    return Array(value.get()).element.bits > 0;
  } catch (const Error&) {
    return false;
  }
}

/// frit refuses such a Resize in the calls where a scale gives a fractional length.
bool may_be_ambiguous(const OrtNode* node) {
  if (std::string_view(get(ort().Node_GetOperatorType, node)) != "Resize") return false;
  const auto aligns_corners = [](const OrtOpAttr* attribute) {
    return std::string_view(get(ort().OpAttr_GetName, attribute)) ==
               "coordinate_transformation_mode" &&
           texts_of(attribute) == std::vector<std::string>{"align_corners"};
  };
  const Values inputs = inputs_of(node);
  if (inputs.size() < 3 || inputs[2] == nullptr || (inputs.size() > 3 && inputs[3] != nullptr) ||
      std::ranges::none_of(attributes_of(node), aligns_corners))
    return false;
  if (!is_constant(inputs[2])) return true;
  const Array scales(get(ort().ValueInfo_GetInitializerValue, inputs[2]));
  return std::ranges::any_of(
      std::span(static_cast<const float*>(scales.data), scales.bytes / sizeof(float)),
      [](float scale) { return scale != std::floor(scale); });
}

/// Why no node of a graph can be claimed, or nothing.
std::string_view obstacle_of(const OrtGraph* graph) {
  if (!is_subgraph(graph)) return "";
  if (!host.is_at_least(24, 4))
    return "before 1.24.4, ONNX Runtime gives the groups of different subgraphs the same names";
  const std::string_view op =
      get(ort().Node_GetOperatorType, get(ort().Graph_GetParentNode, graph));
  if (op == "If" || op == "Loop" || op == "Scan") return "";
  return "ONNX Runtime cannot expand a function whose subgraph has a group";
}

/// Why a node cannot even be offered to frit, or nothing.
std::string_view obstacle_of(const OrtNode* node) {
  const char* owner = get(ort().Node_GetEpName, node);
  if (owner != nullptr && *owner != 0) return "it has a provider already";
  // ONNX Runtime has divided the subgraphs among the providers before it asks about their node.
  if (get(ort().Node_GetNumSubgraphs, node) > 0) return "it runs subgraphs";
  const auto is_foreign = [](const OrtValueInfo* value) {
    return value != nullptr && !element_of(tensor_type_of(value));
  };
  if (std::ranges::any_of(inputs_of(node), is_foreign) ||
      std::ranges::any_of(outputs_of(node), is_foreign))
    return "an input or output is not a tensor of a type that frit has";
  if (!std::ranges::all_of(attributes_of(node), is_writable))
    return "an attribute is of a kind that frit lacks";
  if (may_be_ambiguous(node)) return "runtimes disagree on align_corners with such scales";
  return draws_numbers(node) ? "it draws random numbers" : "";
}

}  // namespace

std::map<const OrtNode*, std::string> nodes_to_leave(const OrtGraph* graph) {
  std::map<const OrtNode*, std::string> left;
  const std::string_view common = obstacle_of(graph);
  Nodes offered;
  for (const OrtNode* node : nodes_of(graph)) {
    if (const std::string_view obstacle = common.empty() ? obstacle_of(node) : common;
        obstacle.empty()) {
      offered.push_back(node);
    } else {
      left[node] = obstacle;
    }
  }
  if (offered.empty()) return left;
  const WrittenModel model = write_model(graph, offered, {}, Shapes::declared);
  for (auto& [position, reason] : unsupported_nodes(model.bytes, model.files))
    left[offered.at(position)] = std::move(reason);
  if (!left.empty() && !host.is_at_least(23, 1)) {
    for (const OrtNode* node : offered)
      left.try_emplace(node, "ONNX Runtime 1.23.0 cannot divide a graph with a plugin");
  }
  return left;
}

}  // namespace frit::plugin
