#pragma once

#include <unordered_set>

#include "ops/recomputation.hpp"
#include "ops/shape.hpp"

namespace frit::ops {

/// The gradient of the sum of `result` by each of `parameters`, which are nodes under it. The
/// gradients are made of primitives, so they have gradients too.
Values gradients(const Value& result, const Values& parameters);
/// The same for the sum of each result times its seed.
Values gradients(const Values& results, const Values& seeds, const Values& parameters);

/// The gradient by a view's source, given that by the view as `factor`, times `other` if that is
/// not null. The product is summed as a contraction.
Value through_view(const ir::Node& view, const Value& factor, const Value& other = nullptr);
/// The same for the windows of a pool, where `gradient` goes to the places at which `taps` equal
/// `winners`. All three have the view's shape.
Value through_pool(const ir::Node& view, const Value& taps, const Value& winners,
                   const Value& gradient);

/// The dimensions of `shape` along which a source with these `indices` is repeated. Nothing unless
/// the indices are the other axes of `shape`, in order, with zeros between them.
std::optional<Axes> repeating_axes(const Shape& shape, Exprs indices);

/// Nodes, each with a part of its gradient.
using Parts = std::vector<std::pair<Value, Value>>;
/// Where the gradient `g` by `y` goes, if `y` ends a softmax, its logarithm, or attention.
std::optional<Parts> through_softmax(const Value& y, const Value& g, Recomputation& forward);
std::optional<Parts> through_attention(const Value& y, const Value& g);

/// Adds to `varying` the nodes that a gradient by those in it passes through. Inputs come before
/// their users in `order`.
void add_varying(const Values& order, std::unordered_set<Value>& varying);

}  // namespace frit::ops
