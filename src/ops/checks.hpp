#pragma once

#include "ops/shape.hpp"

namespace frit::ops {

using Counting = ir::Check::Kind;

/// Integers from a user that count along an axis of `source`, for an operator to use in their
/// place. One that is out of range is an IndexError: at once if it is a constant, and else when the
/// program runs. Those that are provably in range cost nothing. `subject` starts the message.
Value checked(std::string_view subject, const Value& numbers, const Value& source, int axis,
              Counting kind = Counting::index);

}  // namespace frit::ops
