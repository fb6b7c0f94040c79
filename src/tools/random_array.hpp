#pragma once

#include <frit/tensor.hpp>

#include "ir/array.hpp"

namespace frit::tools {

/// Floats are uniform in [-scale, scale]. Integers are 0 or 1, which suits masks and indices.
ir::Array random_array(DType dtype, const Shape& shape, double scale, std::uint32_t seed);

}  // namespace frit::tools
