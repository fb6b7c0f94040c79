#include "graph.hpp"

namespace frit::plugin {
namespace {

template <class Number>
std::vector<Number> read_attribute(const OrtOpAttr* attribute) {
  const OrtOpAttrType type = get(ort().OpAttr_GetType, attribute);
  std::size_t bytes = 0;
  // With no room, the call fails and gives the size.
  if (OrtStatus* status = ort().ReadOpAttr(attribute, type, nullptr, 0, &bytes))
    ort().ReleaseStatus(status);
  std::vector<Number> numbers(bytes / sizeof(Number));
  if (bytes > 0) check(ort().ReadOpAttr(attribute, type, numbers.data(), bytes, &bytes));
  return numbers;
}

}  // namespace

Nodes nodes_of(const OrtGraph* graph) {
  return list(ort().Graph_GetNumNodes, ort().Graph_GetNodes, graph);
}

bool is_subgraph(const OrtGraph* graph) {
  if (get(ort().Graph_GetParentNode, graph) != nullptr) return true;
  if (host.is_at_least(24, 4)) return false;
  // Earlier releases may not give the parent, which leaves the name to go by.
  const Owned<OrtModelMetadata> model(get(ort().Graph_GetModelMetadata, graph),
                                      ort().ReleaseModelMetadata);
  OrtAllocator* allocator = nullptr;
  char* main_name = nullptr;
  check(ort().GetAllocatorWithDefaultOptions(&allocator));
  check(ort().ModelMetadataGetGraphName(model.get(), allocator, &main_name));
  const std::string name = main_name;
  allocator->Free(allocator, main_name);
  return name != get(ort().Graph_GetName, graph);
}

Values inputs_of(const OrtNode* node) {
  return list(ort().Node_GetNumInputs, ort().Node_GetInputs, node);
}

Values outputs_of(const OrtNode* node) {
  return list(ort().Node_GetNumOutputs, ort().Node_GetOutputs, node);
}

Values uses_of(const OrtNode* node) {
  Values uses = inputs_of(node);
  const Values outer = list(ort().Node_GetNumImplicitInputs, ort().Node_GetImplicitInputs, node);
  uses.insert(uses.end(), outer.begin(), outer.end());
  std::erase(uses, nullptr);
  return uses;
}

std::vector<const OrtOpAttr*> attributes_of(const OrtNode* node) {
  return list(ort().Node_GetNumAttributes, ort().Node_GetAttributes, node);
}

std::vector<std::int64_t> integers_of(const OrtOpAttr* attribute) {
  return read_attribute<std::int64_t>(attribute);
}

std::vector<float> floats_of(const OrtOpAttr* attribute) {
  return read_attribute<float>(attribute);
}

std::vector<std::string> texts_of(const OrtOpAttr* attribute) {
  const std::vector<char> letters = read_attribute<char>(attribute);
  if (get(ort().OpAttr_GetType, attribute) == ORT_OP_ATTR_STRING)
    return {std::string(letters.begin(), letters.end())};
  std::vector<std::string> texts;  // each ends in a zero
  for (std::size_t at = 0; at < letters.size(); at += texts.back().size() + 1)
    texts.emplace_back(&letters[at]);
  return texts;
}

std::string name_of(const OrtValueInfo* value) {
  return value == nullptr ? "" : get(ort().GetValueInfoName, value);
}

const OrtTensorTypeAndShapeInfo* tensor_type_of(const OrtValueInfo* value) {
  const OrtTypeInfo* type = nullptr;
  // A value whose type nothing could infer is a failure here.
  if (OrtStatus* status = ort().GetValueInfoTypeInfo(value, &type)) ort().ReleaseStatus(status);
  if (type == nullptr || get(ort().GetOnnxTypeFromTypeInfo, type) != ONNX_TYPE_TENSOR)
    return nullptr;
  return get(ort().CastTypeInfoToTensorInfo, type);
}

bool is_constant(const OrtValueInfo* value) {
  return get(ort().ValueInfo_IsConstantInitializer, value);
}

}  // namespace frit::plugin
