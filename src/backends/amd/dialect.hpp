#pragma once

#include "ir/loop.hpp"
#include "target/target.hpp"

namespace frit::codegen::hip {

/// A unit of HIP C++ that needs no headers and no device libraries. The functions must have been
/// through passes::to_simple_scalars.
std::string print(const std::vector<const ir::Function*>& functions, const Target& target,
                  bool fast_math);

}  // namespace frit::codegen::hip
