#pragma once

#include "ir/node.hpp"

namespace frit::passes {

/// Makes each contraction of widened 8-bit floats read those themselves, so that no wider copy of
/// an operand is stored and a back end can choose its instructions for them.
ir::Graph narrow_fp8_contractions(const ir::Graph& graph);

}  // namespace frit::passes
