#pragma once

#include <map>

#include "ops/shape.hpp"

namespace frit::ops {

/// The gradient by each `wanted` input of a loop or branch, given those by some of its outputs.
/// The others are null.
Values through_control(const Value& node, const std::map<int, Value>& by_output,
                       const std::vector<bool>& wanted);

}  // namespace frit::ops
