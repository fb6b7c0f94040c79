#include <cmath>

#include "api/model.hpp"
#include "diagnostics/diagnostics.hpp"

namespace frit::diagnostics {

WeightError weight_error(const Model& model) {
  const auto relative = [](double error, double whole) {
    return whole > 0 ? std::sqrt(error / whole) : 0;
  };
  WeightError result;
  double squares = 0, error_squares = 0;
  for (const api::RoundedWeight& weight : api::Access::state(model).rounded) {
    ++result.weights;
    result.bytes_before += weight.bytes_before;
    result.bytes_after += weight.bytes_after;
    squares += weight.squares;
    error_squares += weight.error_squares;
    const double own = relative(weight.error_squares, weight.squares);
    if (own < result.worst_relative_l2) continue;
    result.worst = weight.name;
    result.worst_relative_l2 = own;
  }
  result.relative_l2 = relative(error_squares, squares);
  return result;
}

}  // namespace frit::diagnostics
