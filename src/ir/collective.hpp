#pragma once

#include "ir/node.hpp"
#include "ranks/transfer.hpp"

/// A collective takes tensors, and has a `result` for each. It is an effect of its graph, so it
/// runs whether or not those are used, and in the order of the effects.
namespace frit::ir {

/// What a collective node keeps in its `axes`.
struct Collective {
  ranks::Kind kind = ranks::Kind::all_reduce;
  int ranks = 1;
  std::vector<int> peers;  ///< one for each tensor

  /// Throws if the node is malformed.
  static Collective of(const Node& node);
  [[nodiscard]] Value node(Values tensors) const;
  [[nodiscard]] Shape result_shape(Shape source) const;
};

inline bool is_collective(const Node& node) { return node.primitive == Primitive::collective; }
/// Whether a node is a collective, or has one in a body.
bool communicates(const Node& node);
bool communicates(const Graph& graph);

/// Below the Tensor level, a collective is a foreign call for this target, whose arguments are the
/// words of a ranks::Transfer. One launch of it starts the transfer, and a later one awaits it.
constexpr std::string_view collective_target = "ranks";
inline bool is_collective(const std::shared_ptr<const ForeignCall>& call) {
  return call && call->target == collective_target;
}

}  // namespace frit::ir
