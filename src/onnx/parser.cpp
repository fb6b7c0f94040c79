#include <cstring>
#include <set>
#include <utility>

#include "ir/traverse.hpp"
#include "onnx/fields.hpp"
#include "onnx/model.hpp"
#include "onnx/order.hpp"
#include "onnx/tensor_reader.hpp"
#include "ops/encodings.hpp"
#include "ops/views.hpp"

// The field numbers are those of onnx.proto.
namespace frit::onnx {
namespace {

Name plain_domain(Name domain) { return domain == "ai.onnx" ? Name() : domain; }

std::string qualified(Name domain, Name op, Name overload) {
  return fmt::format("{}{}{}{}{}", domain, domain.empty() ? "" : ".", op,
                     overload.empty() ? "" : ":", overload);
}

void parse_opset(std::string_view message, Opsets& opsets) {
  enum : std::uint8_t { domain = 1, version = 2 };
  Name name;
  int64_t number = 0;
  for (Fields field(message); field.next();) {
    if (field.number() == domain) name = plain_domain(field.bytes());
    if (field.number() == version) number = field.integer();
  }
  opsets[name] = number;
}

std::vector<Dimension> parse_shape(std::string_view message) {
  enum : std::uint8_t { dim_value = 1, dim_param = 2 };
  std::vector<Dimension> shape;
  for (Fields entry(message); entry.next();) {
    if (count(shape) == ops::max_rank) refuse("a rank is past the limit of {}", ops::max_rank);
    Dimension& dimension = shape.emplace_back();
    for (Fields field(entry.bytes()); field.next();) {
      if (field.number() == dim_value) dimension.size = std::max<int64_t>(field.integer(), -1);
      if (field.number() == dim_param) dimension.name = field.bytes();
    }
  }
  return shape;
}

void parse_type(std::string_view message, Port& port) {
  enum : std::uint8_t { tensor_type = 1, sequence_type = 4, optional_type = 9 };
  enum : std::uint8_t { elem_type = 1, shape = 2 };
  for (Fields kind(message); kind.next();) {
    const std::uint32_t number = kind.number();
    if (number != tensor_type && number != sequence_type && number != optional_type) continue;
    if (number != tensor_type &&
        std::exchange(number == sequence_type ? port.sequence : port.optional, true)) {
      refuse("'{}' is a nested sequence or optional, which is not supported", port.name);
    }
    for (Fields field(kind.bytes()); field.next();) {
      if (number != tensor_type) {
        if (field.number() == elem_type) parse_type(field.bytes(), port);
      } else if (field.number() == elem_type) {
        port.element = field.integer();
      } else if (field.number() == shape) {
        port.shape = parse_shape(field.bytes());
      }
    }
  }
}

/// With `is_lenient`, a type that frit lacks gives a port of no type.
Port parse_port(std::string_view message, bool is_lenient) {
  enum : std::uint8_t { name = 1, type = 2 };
  Port port;
  for (Fields field(message); field.next();) {
    if (field.number() == name) port.name = field.bytes();
    try {
      if (field.number() == type) parse_type(field.bytes(), port);
    } catch (const InputError&) {
      if (!is_lenient) throw;
      port = {port.name};
    }
  }
  return port;
}

/// Whether a node of the graph itself may draw random numbers.
bool may_draw(const Graph& graph) {
  const auto is_zero = [](const Item& item) {
    const auto element = item.value ? ops::uniform_element(item.value) : std::nullopt;
    return element && element->is_false();
  };
  std::set<Name> off;  // the values that turn a Dropout's training off
  for (const auto& [name, item] : graph.initializers) {
    if (is_zero(item)) off.insert(name);
  }
  for (const Port& port : graph.defaulted) off.erase(port.name);
  for (const Node& node : graph.nodes) {
    if (node.op == "Constant" && count(node.attributes) == 1 && is_zero(node.attributes[0].tensor))
      off.insert(node.outputs.begin(), node.outputs.end());
    const bool may_train = node.op == "Dropout" && count(node.inputs) > 2 &&
                           !node.inputs[2].empty() && !off.contains(node.inputs[2]);
    if (may_train || node.op.starts_with("Random") || node.op == "Multinomial" ||
        node.op == "Bernoulli")
      return true;
  }
  return false;
}

class Parser {
 public:
  Parser(TensorReader& tensors, bool is_lenient) : tensors_(tensors), is_lenient_(is_lenient) {}

  Model parse_model() {
    enum : std::uint8_t {
      producer_name = 2,
      producer_version = 3,
      domain = 4,
      model_version = 5,
      doc_string = 6,
      graph = 7,
      opset_import = 8,
      metadata_props = 14,
      functions = 25
    };
    Model model{.bytes = tensors_.owner()};
    const auto note = [&](const char* key, Name text) {
      model.metadata[key] = header_[key] = text;
    };
    for (Fields field(tensors_.bytes()); field.next();) {
      switch (field.number()) {
        case producer_name: note("producer_name", field.bytes()); break;
        case producer_version: note("producer_version", field.bytes()); break;
        case doc_string: note("doc_string", field.bytes()); break;
        case domain: header_["domain"] = field.bytes(); break;
        case model_version: header_["model_version"] = std::to_string(field.integer()); break;
        case graph: model.graph = parse_graph(field.bytes(), 0); break;
        case opset_import: parse_opset(field.bytes(), model.opsets); break;
        case metadata_props: model.metadata.emplace(parse_entry(field.bytes())); break;
        case functions: model.functions.insert(parse_function(field.bytes())); break;
        default: break;
      }
    }
    model.header = std::move(header_);
    model.random = random_;
    return model;
  }

 private:
  /// Counts nodes before any is stored, so that too many cost no memory.
  void count_nodes(std::string_view message, std::uint32_t node_field) {
    for (Fields field(message); field.next();) {
      if (field.number() == node_field && ++nodes_ > max_nodes) {
        refuse("it has more nodes than the limit of {}", max_nodes);
      }
    }
  }

  std::pair<Name, Item> parse_tensor(std::string_view message) {
    const NamedTensor tensor = tensors_.read(message, true);
    const ir::Array& array = tensor.array;
    if (tensor.packed_shape) {
      const std::string encoding = fmt::format(
          "{}int{}", is_signed(storage_type(tensor.element)) ? "" : "u", bits_of(tensor.element));
      const ir::Value all = ops::decode(ops::encoding_named("", encoding), ir::constant(array));
      const ir::Shape shape = ir::to_shape(*tensor.packed_shape);
      return {tensor.name,
              {ir::view(all, shape, {.indices = {ir::flatten(ir::axes_of(shape), shape)}}),
               tensor.element}};
    }
    return {tensor.name,
            {array.size() == 1
                 ? ir::formula(ir::to_shape(array.shape), ir::constant(array.dtype, array.get(0)))
                 : ir::constant(array),
             tensor.element}};
  }

  Attribute parse_attribute(std::string_view message, int depth) {
    enum : std::uint8_t { name = 1, f, i, s, t, g, floats, ints, strings, type = 20, reference };
    enum : std::uint8_t { float_type = 1, int_type, string_type };
    Attribute attribute;
    int64_t kind = 0;
    for (Fields field(message); field.next();) {
      switch (field.number()) {
        case name: attribute.name = field.bytes(); break;
        case f:
        case floats:
          for (auto rest = field.fixed(sizeof(float)); !rest.empty(); rest.remove_prefix(4)) {
            float number = 0;
            std::memcpy(&number, rest.data(), sizeof(number));
            attribute.reals.push_back(number);
          }
          break;
        case i:
        case ints: field.append_integers(attribute.integers); break;
        case s:
        case strings: attribute.texts.push_back(field.bytes()); break;
        case t: attribute.tensor = parse_tensor(field.bytes()).second; break;
        case g:
          attribute.graph = std::make_shared<Graph>(parse_graph(field.bytes(), depth + 1));
          break;
        case type: kind = field.integer(); break;
        case reference: attribute.reference = field.bytes(); break;
        default: break;
      }
    }
    // A proto3 writer leaves out a value of zero.
    if (kind == float_type) attribute.reals.resize(1);
    if (kind == int_type) attribute.integers.resize(1);
    if (kind == string_type) attribute.texts.resize(1);
    return attribute;
  }

  void add_attribute(Node& node, std::string_view message, int depth) {
    try {
      node.attributes.push_back(parse_attribute(message, depth));
    } catch (const InputError& error) {
      if (!is_lenient_ || depth > 0) throw;
      node.refusal = error.what();
    }
  }

  void add_initializer(Graph& graph, std::string_view message, int depth) {
    try {
      graph.initializers.insert(parse_tensor(message));
    } catch (const InputError& error) {
      if (!is_lenient_ || depth > 0) throw;
      graph.unread[tensor_name_in(message)] = error.what();
    }
  }

  Node parse_node(std::string_view message, int depth) {
    enum : std::uint8_t { input = 1, output, name, op_type, attribute, domain = 7, overload };
    Node node;
    Name op, variant;
    for (Fields field(message); field.next();) {
      switch (field.number()) {
        case input: node.inputs.push_back(field.bytes()); break;
        case output: node.outputs.push_back(field.bytes()); break;
        case name: node.name = field.bytes(); break;
        case op_type: op = field.bytes(); break;
        case attribute: add_attribute(node, field.bytes(), depth); break;
        case domain: node.domain = plain_domain(field.bytes()); break;
        case overload: variant = field.bytes(); break;
        default: break;
      }
    }
    node.op = qualified(node.domain, op, variant);
    return node;
  }

  Graph parse_graph(std::string_view message, int depth) {
    enum : std::uint8_t { node = 1, name, initializer = 5, doc_string = 10, input, output };
    enum : std::uint8_t { value_info = 13, sparse_initializer = 15 };
    if (depth > max_graph_depth) refuse("subgraphs nest past the limit of {}", max_graph_depth);
    count_nodes(message, node);
    Graph graph;
    for (Fields field(message); field.next();) {
      switch (field.number()) {
        case node: graph.nodes.push_back(parse_node(field.bytes(), depth)); break;
        case initializer: add_initializer(graph, field.bytes(), depth); break;
        case name:
          if (depth == 0) header_["graph_name"] = field.bytes();
          break;
        case doc_string:
          if (depth == 0) header_["graph_doc_string"] = field.bytes();
          break;
        case value_info:
          if (is_lenient_ && depth == 0) graph.values.push_back(parse_port(field.bytes(), true));
          break;
        case input: graph.inputs.push_back(parse_port(field.bytes(), is_lenient_)); break;
        case output: graph.outputs.push_back(parse_port(field.bytes(), is_lenient_)); break;
        case sparse_initializer: refuse("sparse tensors are not supported");
        default: break;
      }
    }
    for (Port& port : std::exchange(graph.inputs, {}))
      (graph.initializers.contains(port.name) ? graph.defaulted : graph.inputs).push_back(port);
    for (int position = 0; position < count(graph.nodes); ++position)
      graph.nodes[position].position = position;
    sort_nodes(graph);
    random_ = random_ || may_draw(graph);
    return graph;
  }

  std::pair<std::string, Function> parse_function(std::string_view message) {
    enum : std::uint8_t {
      name = 1,
      input = 4,
      output = 5,
      node = 7,
      opset_import = 9,
      domain = 10,
      attribute_proto = 11,
      overload = 13
    };
    count_nodes(message, node);
    Function function;
    Name op, family, variant;
    for (Fields field(message); field.next();) {
      switch (field.number()) {
        case name: op = field.bytes(); break;
        case input: function.body.inputs.push_back({field.bytes()}); break;
        case output: function.body.outputs.push_back({field.bytes()}); break;
        case node: function.body.nodes.push_back(parse_node(field.bytes(), 0)); break;
        case opset_import: parse_opset(field.bytes(), function.opsets); break;
        case domain: family = plain_domain(field.bytes()); break;
        case attribute_proto: function.defaults.push_back(parse_attribute(field.bytes(), 0)); break;
        case overload: variant = field.bytes(); break;
        default: break;
      }
    }
    sort_nodes(function.body);
    random_ = random_ || may_draw(function.body);
    return {qualified(family, op, variant), std::move(function)};
  }

  TensorReader& tensors_;
  const bool is_lenient_;
  std::map<std::string, std::string> header_;
  int64_t nodes_ = 0;
  bool random_ = false;
};

/// Names the kinds of file that people mistake for a model.
void refuse_other_formats(std::string_view bytes) {
  const std::string_view head = bytes.substr(0, 256);
  if (head.empty()) refuse("it is empty");
  if (head.starts_with("version https://git-lfs")) {
    refuse("it is a Git LFS pointer, not the model; fetch the model with `git lfs pull`");
  }
  if (const auto first = head.find_first_not_of(" \t\r\n\xEF\xBB\xBF");
      first != head.npos && (head.substr(first, 2) == "<!" || head.substr(first, 5) == "<html")) {
    refuse("it is an HTML page, not a model; download the raw file");
  }
  const bool is_zip = head.starts_with("PK\x03\x04");
  if ((is_zip && head.find(".pkl") != head.npos) || head.starts_with("\x80\x02")) {
    refuse("it is a PyTorch file; export the model with torch.onnx.export");
  }
  if (is_zip || head.starts_with("\x93NUMPY")) refuse("it is a zip or NumPy file, not a model");
  if (head.starts_with("GGUF") || head.find("{\"") == 8) {
    refuse("it holds GGUF or safetensors weights with no graph; export the model to ONNX");
  }
}

/// `open` is called only for bytes that may be a model, so that a large other file is not read.
std::shared_ptr<const Model> parse(std::string_view bytes, const std::string& what,
                                   const std::function<TensorReader()>& open,
                                   bool is_lenient = false) {
  try {
    refuse_other_formats(bytes);
    if (std::ssize(bytes) > max_message_bytes) {
      refuse("it is past the limit of 2 GiB; save the weights as external data");
    }
    TensorReader tensors = open();
    auto model = std::make_shared<const Model>(Parser(tensors, is_lenient).parse_model());
    if (!is_lenient) validate(*model);
    return model;
  } catch (const protozero::exception&) {
    refuse("cannot load {}: it is truncated or is not an ONNX model", what);
  } catch (const InputError& error) {
    refuse("cannot load {}: {}", what, error.what());
  }
}

}  // namespace

std::shared_ptr<const Model> read_model(const std::string& path, bool mapped) {
  return parse(MappedFile(path).bytes(), fmt::format("'{}'", path),
               [&] { return TensorReader(path, mapped); });
}

std::shared_ptr<const Model> parse_model(std::string bytes, const DataFiles& files) {
  const auto owned = std::make_shared<const std::string>(std::move(bytes));
  return parse(*owned, "the model", [&] { return TensorReader(owned, files); });
}

std::shared_ptr<const Model> parse_leniently(std::string_view bytes, const DataFiles& files) {
  const auto open = [&] { return TensorReader(bytes, files); };
  return parse(bytes, "the model", open, true);
}

}  // namespace frit::onnx
