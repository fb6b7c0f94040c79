#pragma once

#include <unordered_map>

#include "ops/tracing.hpp"

namespace frit::onnx {

using Sign = ops::Tracing::Sign;

/// Works out the values that are known while a graph is imported, such as shape arithmetic. A size
/// that depends on data becomes a symbol, and for any other such value it asks the oracle.
class ConstantFolder {
 public:
  /// A constant or a formula of symbols if the value is small and known; otherwise itself.
  ir::Value fold(const ir::Value& value);
  /// Whether the value depends on no input and no symbol.
  bool is_constant(const ir::Value& value);
  ir::Array contents(const ir::Value& value);
  /// The elements of a short list as sizes.
  ir::Exprs sizes(const ir::Value& value, Sign sign = Sign::natural);
  /// The same, but with null for those that depend on data.
  ir::Exprs unmeasured_sizes(const ir::Value& value, Sign sign);
  /// A scalar that counts something, as a size.
  ir::Expr length(const ir::Value& value) { return sizes(value).at(0); }
  bool uses_input(const ir::Value& value) { return facts_of(value).uses_input; }

 private:
  /// Nodes are held weakly, since whoever cuts the graph into stages counts their users.
  struct Facts {
    std::weak_ptr<const ir::Node> node;
    bool uses_input = false;
    bool uses_symbol = false;
    int64_t largest = 0;  ///< elements of the largest tensor computed on the way
    Digest key;           ///< equal for nodes that compute the same
    ir::Value answer;     ///< what the oracle gave for this value
  };

  Facts& facts_of(const ir::Value& value);
  std::optional<ir::Exprs> symbolic_elements(const ir::Value& value);
  ir::Expr measured(ir::Value value, ir::Exprs at, Sign sign);

  std::unordered_map<const ir::Node*, Facts> facts_;
};

/// A tensor with these elements, which are constants or depend on symbols.
ir::Value from_elements(const ir::Shape& shape, DType dtype, const ir::Exprs& elements);

}  // namespace frit::onnx
