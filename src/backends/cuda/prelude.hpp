#pragma once

#include "target/target.hpp"

namespace frit::codegen::cuda {

/// The types and helper functions that come once before the functions of a unit.
std::string prelude(const Target& target);

}  // namespace frit::codegen::cuda
