#pragma once

#include <unordered_map>

#include "ir/node.hpp"

namespace frit::ops {

/// Decides which values of a forward pass are kept for the backward pass, and computes the others
/// again.
class Recomputation {
 public:
  /// `order` has the nodes of the forward pass, inputs before users.
  explicit Recomputation(const ir::Values& order);

  /// The copy of a node that lies in a region to be recomputed, or else the node itself.
  [[nodiscard]] ir::Value twin(const ir::Value& node) const;
  /// The opposite.
  [[nodiscard]] ir::Value original(const ir::Value& node) const;
  /// The same elements, for pointwise work of the backward pass. A short function of one large
  /// tensor is computed from that again, which costs less than to write and read it.
  ir::Value again(const ir::Value& node);

 private:
  struct Facts {
    ir::Value source;  ///< the large tensor that a node is computed from again, if any
    int work = 0;
    bool is_kept = false;  ///< as the operand of a product is in any case
    ir::Value again;
  };

  void copy_regions(const ir::Values& order);
  void study(const ir::Value& node);

  std::unordered_map<ir::Value, ir::Value> twins_, originals_;
  std::unordered_map<ir::Value, Facts> facts_;
};

}  // namespace frit::ops
