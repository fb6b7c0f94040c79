#pragma once

#include "ir/loop.hpp"
#include "target/target.hpp"

namespace frit::codegen::cuda {

/// A unit of CUDA C with inline PTX and no headers. With `fast_math`, exp, erf and division in f32
/// keep about five digits.
std::string print(const std::vector<const ir::Function*>& functions, const Target& target,
                  bool fast_math);

}  // namespace frit::codegen::cuda
