#include "model_writer.hpp"

#include <protozero/pbf_writer.hpp>
#include <set>

#include "elements.hpp"

// The field numbers are those of onnx.proto.
namespace frit::plugin {
namespace {

using Message = protozero::pbf_writer;

/// One field that is a message. Unlike a nested writer, it is written even if it stays empty.
template <class Fill>
void add_message(Message& parent, protozero::pbf_tag_type field, const Fill& fill) {
  std::string bytes;
  Message message(bytes);
  fill(message);
  parent.add_message(field, bytes);
}

class ModelWriter {
 public:
  ModelWriter(const OrtGraph* graph, Shapes shapes) : graph_(graph), shapes_(shapes) {}

  WrittenModel write(const Nodes& nodes, const Values& outputs) {
    enum : std::uint8_t { graph = 7, opset_import };
    enum : std::uint8_t { domain = 1, version };
    Message model(result_.bytes);
    add_message(model, graph, [&](Message& message) { write_graph(message, nodes, outputs); });
    const std::size_t total = get(ort().Graph_GetNumOperatorSets, graph_);
    std::vector<const char*> domains(total);
    std::vector<std::int64_t> versions(total);
    check(ort().Graph_GetOperatorSets(graph_, domains.data(), versions.data(), total));
    for (std::size_t i = 0; i < total; ++i) {
      add_message(model, opset_import, [&](Message& opset) {
        opset.add_string(domain, domains[i]);
        opset.add_int64(version, versions[i]);
      });
    }
    return std::move(result_);
  }

 private:
  void write_graph(Message& graph, const Nodes& nodes, const Values& outputs) {
    enum : std::uint8_t { node = 1, initializer = 5, input = 11, output, value_info };
    const auto declare = [&](protozero::pbf_tag_type field, const OrtValueInfo* value) {
      add_message(graph, field, [&](Message& message) { write_value(message, value); });
    };
    std::set<std::string> defined;
    for (const OrtNode* each : nodes) {
      add_message(graph, node, [&](Message& message) { write_node(message, each); });
      for (const OrtValueInfo* value : uses_of(each)) {
        if (!defined.insert(name_of(value)).second) continue;
        if (is_constant(value)) {
          add_message(graph, initializer, [&](Message& tensor) { write_constant(tensor, value); });
        } else {
          declare(input, value);
        }
      }
      for (const OrtValueInfo* value : outputs_of(each)) {
        if (value != nullptr && defined.insert(name_of(value)).second) declare(value_info, value);
      }
    }
    for (const OrtValueInfo* value : outputs) declare(output, value);
  }

  void write_value(Message& message, const OrtValueInfo* value) const {
    enum : std::uint8_t { name = 1, type };
    enum : std::uint8_t { tensor_type = 1 };
    enum : std::uint8_t { elem_type = 1, shape };
    const OrtTensorTypeAndShapeInfo* info = tensor_type_of(value);
    message.add_string(name, name_of(value));
    Message kind(message, type), tensor(kind, tensor_type);
    tensor.add_int32(elem_type, element_of(info).value_or(Element()).number);
    // Before 1.24, a scalar looks like a tensor of any rank.
    const bool has_shape = host.is_at_least(24) ? ort().TensorTypeAndShape_HasShape(info)
                                                : get(ort().GetDimensionsCount, info) > 0;
    if (has_shape && shapes_ == Shapes::declared)
      add_message(tensor, shape, [&](Message& sizes) { write_shape(sizes, info); });
  }

  static void write_shape(Message& shape, const OrtTensorTypeAndShapeInfo* info) {
    enum : std::uint8_t { dim = 1 };
    enum : std::uint8_t { dim_value = 1, dim_param };
    const auto sizes = list(ort().GetDimensionsCount, ort().GetDimensions, info);
    const auto names = list(ort().GetDimensionsCount, ort().GetSymbolicDimensions, info);
    for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
      Message dimension(shape, dim);
      if (sizes[axis] >= 0) {
        dimension.add_int64(dim_value, sizes[axis]);
      } else {
        dimension.add_string(dim_param, names[axis]);
      }
    }
  }

  /// With a `file`, the elements stay where they are, as external data of that name.
  void write_tensor(Message& tensor, const Array& array, const std::string& file = "") {
    enum : std::uint8_t { dims = 1, data_type, raw_data = 9, external_data = 13, data_location };
    enum : std::uint8_t { key = 1, value };
    for (const std::int64_t size : array.shape) tensor.add_int64(dims, size);
    tensor.add_int32(data_type, array.element.number);
    const std::string_view bytes(static_cast<const char*>(array.data), array.bytes);
    if (file.empty()) return tensor.add_bytes(raw_data, bytes.data(), bytes.size());
    result_.files[file] = bytes;
    tensor.add_int32(data_location, 1);
    Message entry(tensor, external_data);
    entry.add_string(key, "location");
    entry.add_string(value, file);
  }

  void write_constant(Message& tensor, const OrtValueInfo* value) {
    enum : std::uint8_t { name = 8 };
    constexpr std::size_t most_inline_bytes = 1024;
    const Array array(get(ort().ValueInfo_GetInitializerValue, value));
    tensor.add_string(name, name_of(value));
    write_tensor(tensor, array,
                 array.bytes > most_inline_bytes ? std::to_string(result_.files.size()) : "");
  }

  void write_attribute(Message& message, const OrtOpAttr* attribute) {
    enum : std::uint8_t { name = 1, t = 5, floats = 7, ints, strings };
    message.add_string(name, get(ort().OpAttr_GetName, attribute));
    // frit reads a single number or text as a list of one.
    switch (get(ort().OpAttr_GetType, attribute)) {
      case ORT_OP_ATTR_INT:
      case ORT_OP_ATTR_INTS:
        for (const auto number : integers_of(attribute)) message.add_int64(ints, number);
        break;
      case ORT_OP_ATTR_FLOAT:
      case ORT_OP_ATTR_FLOATS:
        for (const float number : floats_of(attribute)) message.add_float(floats, number);
        break;
      case ORT_OP_ATTR_STRING:
      case ORT_OP_ATTR_STRINGS:
        for (const std::string& text : texts_of(attribute)) message.add_string(strings, text);
        break;
      case ORT_OP_ATTR_TENSOR: {
        const Owned<OrtValue> value(get(ort().OpAttr_GetTensorAttributeAsOrtValue, attribute),
                                    ort().ReleaseValue);
        add_message(message, t, [&](Message& tensor) { write_tensor(tensor, Array(value.get())); });
        break;
      }
      default: throw InputError("an attribute is of a kind that frit lacks");
    }
  }

  void write_node(Message& message, const OrtNode* node) {
    enum : std::uint8_t { input = 1, output, name, op_type, attribute, domain = 7 };
    for (const OrtValueInfo* value : inputs_of(node)) message.add_string(input, name_of(value));
    for (const OrtValueInfo* value : outputs_of(node)) message.add_string(output, name_of(value));
    message.add_string(name, get(ort().Node_GetName, node));
    message.add_string(op_type, get(ort().Node_GetOperatorType, node));
    message.add_string(domain, get(ort().Node_GetDomain, node));
    for (const OrtOpAttr* each : attributes_of(node))
      add_message(message, attribute, [&](Message& inner) { write_attribute(inner, each); });
  }

  const OrtGraph* graph_;
  const Shapes shapes_;
  WrittenModel result_;
};

}  // namespace

WrittenModel write_model(const OrtGraph* graph, const Nodes& nodes, const Values& outputs,
                         Shapes shapes) {
  return ModelWriter(graph, shapes).write(nodes, outputs);
}

}  // namespace frit::plugin
