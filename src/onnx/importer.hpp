#pragma once

#include "onnx/constant_folder.hpp"
#include "onnx/model.hpp"

namespace frit::onnx {

/// Turns a model's nodes into tensor graphs, for inputs of given types and shapes. Functions are
/// inlined. It runs under an ops::Tracing.
class Importer {
 public:
  using Attributes = std::map<Name, const Attribute*>;

  /// The names that the nodes of one graph see.
  struct Scope {
    const Scope* parent = nullptr;
    const Opsets* opsets = nullptr;
    const Attributes* caller = nullptr;  ///< those of the node that called the enclosing function
    const Graph* graph = nullptr;
    std::map<Name, Item> items;
  };

  /// `serial` is a u64 scalar that numbers the calls. Only a model that is `random` needs it.
  Importer(const Model& model, ir::Value serial) : model_(model), serial_(std::move(serial)) {}

  /// One item per input of the model gives one per output.
  Items run(Items inputs);
  /// Runs a subgraph of a node that is in `outer`.
  Items run(const Graph& graph, Items inputs, const Scope& outer);

  ConstantFolder& constant_folder() { return constant_folder_; }
  /// A u64 scalar that differs for each use and from call to call.
  ir::Value next_seed();
  /// Runs `body` as a trip of a loop, whose seeds differ from those of the other trips.
  Items in_trip(const ir::Expr& trip, const std::function<Items()>& body);

 private:
  Items run_scope(Scope scope, Items inputs);
  Items run_node(const Node& node, const Scope& scope);
  Item look_up(Name name, const Scope& scope);
  void finish(Item& output, const std::string& origin);

  const Model& model_;
  ConstantFolder constant_folder_;
  ir::Value serial_;
  int64_t nodes_ = 0;
  std::uint64_t seeds_ = 0;
};

/// What messages call a node: its name, or else that of its first output.
std::string title_of(const Node& node);

}  // namespace frit::onnx
