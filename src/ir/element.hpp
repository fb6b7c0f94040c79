#pragma once

#include "ir/node.hpp"

/// What one element of a node is, as a scalar expression of its inputs' elements.
namespace frit::ir {

/// Gives input number `input` of a node at `indices`, in its compute type.
using Reader = std::function<Expr(int input, const Exprs& indices)>;

/// The element at axes_of(node.shape) of a formula, pointwise, view, concat or gather node, in
/// type `compute`. Floats that `read` returns may be of another width than their node declares.
Expr element_of(const Node& node, DType compute, const Reader& read);

/// A run-time index made safe: `index` is always within the dimension.
struct CheckedIndex {
  Expr index;
  Expr valid;
};
CheckedIndex check_index(const Expr& index, const Expr& extent);

/// Covers everything about a node but its inputs, its constant data and its origin.
Digest signature_of(const Node& node);

}  // namespace frit::ir
