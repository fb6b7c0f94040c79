#pragma once

#include "target/target.hpp"

namespace frit::codegen::hip {

/// The types and helper functions that come once before the functions of a unit.
std::string prelude(const Target& target);
/// The part of the prelude that defines __global__ and its like. Users' kernels get it too.
std::string_view qualifiers();

}  // namespace frit::codegen::hip
