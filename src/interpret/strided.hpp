#pragma once

#include "ir/layout.hpp"

/// Copies between arrays and strided host memory.
namespace frit::interpret {

/// Without strides, the result only borrows the memory.
ir::Array read_strided(const std::byte* first, DType dtype, const std::vector<int64_t>& shape,
                       const std::vector<int64_t>& strides);
void write_strided(std::byte* first, const std::vector<int64_t>& strides, const ir::Array& array);

}  // namespace frit::interpret
