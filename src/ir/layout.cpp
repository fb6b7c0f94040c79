#include "ir/layout.hpp"

#include <algorithm>

#include "support/error.hpp"

namespace frit::ir {

Extent extent_of(DType dtype, const std::vector<int64_t>& shape,
                 const std::vector<int64_t>& strides) {
  if (std::count(shape.begin(), shape.end(), 0) > 0) return {};
  const auto size = static_cast<int64_t>(size_of(dtype));
  if (strides.empty()) return {0, Array{dtype, shape}.bytes()};
  constexpr int64_t address_space = int64_t{1} << 52;
  Extent extent{0, size};
  for (int d = 0; d < count(shape); ++d) {
    int64_t span = 0;
    if (__builtin_mul_overflow((shape[d] - 1) * size, strides.at(d), &span) ||
        span > address_space || span < -address_space) {
      refuse("a stride of {} over {} elements reaches beyond any memory", strides[d], shape[d]);
    }
    (span < 0 ? extent.begin : extent.end) += span;
  }
  return extent;
}

}  // namespace frit::ir
