#pragma once

#include <string>

#include "api.hpp"

/// Reads ONNX Runtime's graphs.
namespace frit::plugin {

using Nodes = std::vector<const OrtNode*>;
using Values = std::vector<const OrtValueInfo*>;

Nodes nodes_of(const OrtGraph* graph);
bool is_subgraph(const OrtGraph* graph);
/// In these two, an entry that the node leaves out is null.
Values inputs_of(const OrtNode* node);
Values outputs_of(const OrtNode* node);
/// The inputs that are there, with those of the node's subgraphs.
Values uses_of(const OrtNode* node);
std::vector<const OrtOpAttr*> attributes_of(const OrtNode* node);

/// The attribute must be of that kind. A single number or text is a list of one.
std::vector<std::int64_t> integers_of(const OrtOpAttr* attribute);
std::vector<float> floats_of(const OrtOpAttr* attribute);
std::vector<std::string> texts_of(const OrtOpAttr* attribute);

/// Empty for null.
std::string name_of(const OrtValueInfo* value);
/// Null unless the value is declared as a tensor.
const OrtTensorTypeAndShapeInfo* tensor_type_of(const OrtValueInfo* value);
/// Whether it is an initializer that no call can replace.
bool is_constant(const OrtValueInfo* value);

}  // namespace frit::plugin
