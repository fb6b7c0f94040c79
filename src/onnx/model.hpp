#pragma once

#include <map>
#include <optional>

#include "ir/node.hpp"
#include "onnx/element.hpp"

/// An ONNX file as it was written. Text and weights point into the file's bytes.
namespace frit::onnx {

constexpr int64_t max_message_bytes = int64_t{1} << 31;
constexpr int64_t max_nodes = 1'000'000;
constexpr int max_graph_depth = 32;
constexpr int max_function_depth = 100;
/// The most that a tensor computed from constants alone may take.
constexpr int64_t max_constant_bytes = int64_t{16} << 30;

using Name = std::string_view;
using Names = std::vector<Name>;

struct Item;

/// A sequence that is a tensor cut into parts. It can be indexed at run time, however long it is.
struct Cut {
  ir::Expr length;
  std::function<ir::Value(const ir::Expr&)> part;
  std::function<Item()> listed;  ///< which fixes the length
};

/// What flows along an edge: a tensor, a sequence, or nothing, which is also an empty optional.
struct Item {
  Item() = default;
  Item(ir::Value tensor, Element type = Element::undefined)
      : value(std::move(tensor)), narrow(is_narrow(type) ? type : Element::undefined) {}
  static Item sequence(std::vector<Item> parts);

  [[nodiscard]] bool present() const { return value || parts || cut; }
  [[nodiscard]] Element element() const {
    return is_narrow(narrow) ? narrow : element_of(value->dtype);
  }

  ir::Value value;
  Element narrow = Element::undefined;  ///< what the bytes of `value` stand for
  std::shared_ptr<const std::vector<Item>> parts;
  std::shared_ptr<const Cut> cut;  ///< only SequenceAt and SequenceLength see it
  /// Of a part: it stands for many, joined as the ConcatFromSequence that reads them would.
  bool is_joined = false;
};
using Items = std::vector<Item>;

inline Item Item::sequence(Items parts) {
  Item item;
  item.parts = std::make_shared<const Items>(std::move(parts));
  return item;
}

struct Graph;

/// A single number or text is a list of one.
struct Attribute {
  Name name;
  Name reference;  ///< in a function, the caller's attribute that stands here
  std::vector<int64_t> integers;
  std::vector<double> reals;
  Names texts;
  Item tensor;
  std::shared_ptr<const Graph> graph;
};

struct Node {
  Name name;
  std::string op;  ///< after its domain and a dot, unless that is the default one
  Name domain;
  Names inputs, outputs;  ///< an empty name is one left out
  std::vector<Attribute> attributes;
  int position = 0;     ///< among those of its graph in the file
  std::string refusal;  ///< why a lenient parser could not read an attribute
};

struct Dimension {
  int64_t size = -1;  ///< or -1 if it is open
  Name name;
};

/// An input or output of a graph.
struct Port {
  Name name;
  int64_t element = 0;  ///< as numbered in the file
  std::optional<std::vector<Dimension>> shape;
  bool sequence = false;
  bool optional = false;
};

struct Graph {
  std::vector<Port> inputs;     ///< without those that have an initializer
  std::vector<Port> defaulted;  ///< those, whose initializer a call may replace
  std::vector<Port> outputs;
  std::map<Name, Item> initializers;
  std::vector<Node> nodes;
  /// Only from a lenient parser: the declared types of other values, and the initializers that it
  /// could not read, with the reason.
  std::vector<Port> values;
  std::map<Name, std::string> unread;
};

/// The version of each domain. The default domain is "".
using Opsets = std::map<Name, int64_t>;

struct Function {
  Graph body;
  Opsets opsets;
  std::vector<Attribute> defaults;
};

struct Model {
  std::shared_ptr<const void> bytes;  ///< keeps what the names point into
  Graph graph;
  Opsets opsets;
  std::map<std::string, Function> functions;  ///< by Node::op
  std::map<std::string, std::string> metadata;
  std::map<std::string, std::string> header;  ///< see frit::Model::header
  bool random = false;                        ///< whether any node draws random numbers
};

/// The contents of files of external data, by their names in a model.
using DataFiles = std::map<std::string, std::string_view>;

/// These refuse a damaged file, one past a limit, and one with operators that frit lacks.
std::shared_ptr<const Model> read_model(const std::string& path, bool mapped);
std::shared_ptr<const Model> parse_model(std::string bytes, const DataFiles& files = {});
/// Also reads a model with operators and tensors that frit lacks. The result points into the
/// arguments' bytes, and must not be run.
std::shared_ptr<const Model> parse_leniently(std::string_view bytes, const DataFiles& files);

/// Checks the limits that calls of functions can pass, and that every operator is known.
void validate(const Model& model);
/// The same for the nodes of one graph.
void validate_nodes(const Model& model, const Graph& graph);

}  // namespace frit::onnx
