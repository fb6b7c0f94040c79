#pragma once

#include <map>

#include "ops/shape.hpp"

namespace frit::ops {

/// The gradient by each `wanted` input of a loop or branch, given those by some of its outputs.
/// The others are null.
Values through_control(const Value& node, const std::map<int, Value>& by_output,
                       const std::vector<bool>& wanted);

/// For a float, a node of its own with the same elements, to take a gradient by. A body reads such
/// a node as it is, where it would look through a view. So the gradient by rows that a loop reads
/// of one is a stack of rows, and takes time linear in their number.
Value distinct(const Value& value);

}  // namespace frit::ops
