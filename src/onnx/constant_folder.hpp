#pragma once

#include <unordered_map>

#include "ops/tracing.hpp"

namespace frit::onnx {

/// Works out the values that are known while a graph is imported, such as shape arithmetic. It asks
/// the oracle for those that depend on the contents of the model's inputs.
class ConstantFolder {
 public:
  explicit ConstantFolder(ops::Oracle oracle) : oracle_(std::move(oracle)) {}

  /// A constant or a formula of symbols if the value is small and known; otherwise itself.
  ir::Value fold(const ir::Value& value);
  /// Whether the value depends on no input and no symbol.
  bool is_constant(const ir::Value& value);
  ir::Array contents(const ir::Value& value);
  /// The elements of an integer tensor as sizes, symbolic where they come from shapes.
  ir::Exprs sizes(const ir::Value& value);
  /// An i64 scalar that counts something, as a size. One that depends on inputs may be a symbol.
  ir::Expr length(const ir::Value& value);
  bool uses_input(const ir::Value& value) { return facts_of(value).uses_input; }

 private:
  /// Nodes are held weakly, since whoever cuts the graph into stages counts their users.
  struct Facts {
    std::weak_ptr<const ir::Node> node;
    bool uses_input = false;
    bool uses_symbol = false;
    int64_t largest = 0;  ///< elements of the largest tensor computed on the way
    ir::Value answer;     ///< what the oracle gave for this value
  };

  Facts& facts_of(const ir::Value& value);
  std::optional<ir::Exprs> symbolic_elements(const ir::Value& value);

  ops::Oracle oracle_;
  std::unordered_map<const ir::Node*, Facts> facts_;
};

/// A tensor with these elements, which are constants or depend on symbols.
ir::Value from_elements(const ir::Shape& shape, DType dtype, const ir::Exprs& elements);

}  // namespace frit::onnx
