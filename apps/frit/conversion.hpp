#pragma once

#include <frit/tensor.hpp>
#include <string_view>

namespace frit::program {

/// Converts the input `name` to a float type, with rounding, or to an integer type, exactly.
/// Refuses a value that the type cannot hold.
Tensor converted_input(std::string_view name, const Tensor& given, DType wanted);

}  // namespace frit::program
