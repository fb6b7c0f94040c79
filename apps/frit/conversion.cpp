#include "conversion.hpp"

#include <algorithm>
#include <cmath>

#include "text.hpp"

namespace frit::program {
namespace {

bool keeps_values(const Tensor& given, const Tensor& result) {
  const std::vector<double> before = given.to_vector<double>(), after = result.to_vector<double>();
  if (result.dtype() >= f16) {
    return std::ranges::equal(before, after,
                              [](double a, double b) { return std::isinf(a) == std::isinf(b); });
  }
  // As doubles, 2^63 and the largest i64 are equal.
  return before == after && (given.dtype() != u64 ||
                             given.to_vector<std::uint64_t>() == result.to_vector<std::uint64_t>());
}

}  // namespace

Tensor converted_input(std::string_view name, const Tensor& given, DType wanted) {
  if (given.dtype() == wanted) return given;
  Tensor result = diagnostics::converted(given, wanted);
  if (!keeps_values(given, result))
    reject("the input '{}' has values that do not fit {}", name, name_of(wanted));
  return result;
}

}  // namespace frit::program
