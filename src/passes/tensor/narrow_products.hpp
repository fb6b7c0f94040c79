#pragma once

#include "ir/node.hpp"
#include "target/target.hpp"

namespace frit::passes {

/// Has each integer sum over bytes that were widened, and perhaps less a zero point, read the bytes
/// themselves. No result changes.
ir::Graph narrow_products(const ir::Graph& graph, const Target& target);

}  // namespace frit::passes
