#pragma once

#include "ir/node.hpp"
#include "target/target.hpp"

namespace frit::passes {

/// Makes matrix products of the Fourier transforms that the target has no skeleton for: on a GPU,
/// those of rows that outgrow shared memory.
ir::Graph expand_transforms(const ir::Graph& graph, const Target& target);

}  // namespace frit::passes
