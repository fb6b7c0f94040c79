#pragma once

#include "ir/kernel.hpp"

namespace frit::passes {

/// Where a stored product dwarfs both its operands and what is made of it, as logits do, computes
/// and uses it a block at a time.
void cut_large_products(ir::Program& program);

}  // namespace frit::passes
