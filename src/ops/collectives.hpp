#pragma once

#include <map>

#include "ir/collective.hpp"
#include "ops/shape.hpp"

namespace frit::ops {

/// The results of a collective, which becomes an effect of the trace. Types narrower than 32 bits
/// are summed in 32.
Values communicate(const ir::Collective& collective, const Values& tensors);

/// The gradient by each input of a collective, or null where it is not `wanted`. What is
/// differentiated is the sum of all ranks' functions.
Values through_collective(const Value& node, const std::map<int, Value>& by_output,
                          const std::vector<bool>& wanted);

}  // namespace frit::ops
