#pragma once

#include "network.hpp"

namespace frit::sim {

/// The constants of a run, for this process's block.
struct Setup {
  Problem problem;
  SolverOptions options;
  std::array<double, 2> spacing{};
  Block block;
  Fields fixed;  ///< see Stage::fixed
  /// For each axis of the whole grid, with the faces between its ghost cells.
  std::array<std::optional<FaceRules>, 2> faces;
  /// How far the ground falls from cell to cell beyond each side that water leaves by. The values
  /// run along the side of the whole grid and its ghost cells.
  std::map<Direction, Tensor> falls;
  /// Whether each cell keeps what rounding takes from its depth, as a field after the conserved
  /// ones. Rain, a side or a slope can feed a deep cell by less than its last digit in each step.
  bool keeps_remainder = false;
  std::optional<Tensor> least_rate;  ///< `arriving_speed` in cells per unit of time, unless it is 0

  /// What a stage reads around each cell: the conserved ones of `fields`, and then `fixed`.
  [[nodiscard]] Fields operands(Fields fields) const {
    fields.resize(field_names(problem.equation).size());
    fields.insert(fields.end(), fixed.begin(), fixed.end());
    return fields;
  }
};

/// Numbers as a tensor in the solver's precision, with memory of its own. They are uploaded as
/// data, so that no kernel is compiled for their values.
inline Tensor upload(const std::vector<double>& values, const Shape& shape,
                     const SolverOptions& options) {
  if (options.precision == f64) return tensor(values, shape, options.device);
  return tensor(std::vector<float>(values.begin(), values.end()), shape, options.device);
}

}  // namespace frit::sim
