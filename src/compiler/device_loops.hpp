#pragma once

#include "plan/staging.hpp"

namespace frit {

/// The test of sizes under which a part that has a `loop` should run. It may be the constant false.
using LoopTest = std::function<ir::Expr(const plan::Staged::Part&)>;

/// Has one run make many trips, for the loops whose body is one part and whose trips are known
/// before the first. Independent neighbours with as many trips share that part.
void add_device_loops(plan::Staged& staged, const LoopTest& pays);

}  // namespace frit
