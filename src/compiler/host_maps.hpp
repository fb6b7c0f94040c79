#pragma once

#include "plan/weights.hpp"

namespace frit {

/// Runs the maps that pack weights: the large ones as machine code, where that needs no compiler,
/// and the others in the interpreter. Both give the same bits.
plan::MapRunner host_map_runner();

}  // namespace frit
