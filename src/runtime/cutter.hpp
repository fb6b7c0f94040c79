#pragma once

#include <unordered_map>

#include "ir/node.hpp"

namespace frit::runtime {

/// A part of a graph. Values pass between parts in numbered registers: first the graph's inputs,
/// then the outputs of each part in turn.
struct Piece {
  ir::Graph graph;
  std::vector<int> reads;  ///< a register per input
};

/// Cuts pieces off a graph that is still being built.
class Cutter {
 public:
  explicit Cutter(const ir::Values& inputs);

  /// The register that holds a value, or -1.
  [[nodiscard]] int register_of(const ir::Value& value) const;
  /// A piece whose first output is `wanted`. Its other outputs are the values on the way that
  /// something else still refers to, so that later pieces need not compute them again.
  Piece cut(const ir::Value& wanted, const ir::Values& effects);
  /// The last piece, which has exactly these outputs.
  [[nodiscard]] Piece finish(const ir::Values& outputs, const ir::Values& effects) const;

 private:
  /// The nodes between the registers and `roots`, inputs before users.
  [[nodiscard]] std::vector<const ir::Value*> between(const ir::Values& roots) const;

  std::unordered_map<ir::Value, int> registers_;
};

}  // namespace frit::runtime
