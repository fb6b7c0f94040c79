#pragma once

#include "ops/shape.hpp"

namespace frit::ops {

/// How many elements of a sorted vector come before each value, or with `right` not after it. Both
/// have one dtype, and NaN counts as the largest value.
Value search_sorted(const Value& sorted, const Value& values, bool right);

}  // namespace frit::ops
