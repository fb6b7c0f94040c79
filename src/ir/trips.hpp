#pragma once

#include "ir/loop.hpp"

namespace frit::ir {

/// A bound, in the function's symbols, on the trips of all loops in one thread. It counts them as
/// lavapipe does, which runs both arms of a branch, and a loop once more to leave it.
Expr most_trips(const Function& function);

}  // namespace frit::ir
