#pragma once

#include "network.hpp"

namespace frit::sim {

/// A side, or an opening in one.
struct Stretch {
  int axis = 0, end = 0;
  Boundary boundary;  ///< as it was at the start; Forcing has the values as they are
  std::string name;
  std::int64_t first = 0, stop = 0;  ///< the cells along the side between which it lies
  double width = 0;                  ///< of its cells in the domain
  /// By field, the number of its series in Forcing. A "discharge" is under hu or hv.
  std::map<std::string, int> series;
};

/// Values that run along a side of the whole grid and its ghost cells.
struct Rim {
  std::optional<Tensor> stretch;  ///< each cell's place in Setup::stretches, if there are openings
  std::optional<Tensor> fall;     ///< of the ground from cell to cell beyond an outlet
  std::optional<Tensor> roughness;  ///< as Setup::roughness
};

/// The constants of a run, for this process's block.
struct Setup {
  Problem problem;
  SolverOptions options;
  std::array<double, 2> spacing{};
  Block block;
  Fields fixed;                     ///< see Stage::fixed
  double lowest_bed = 0;            ///< of the whole grid
  std::vector<bool> inside;         ///< whether each cell is in the domain
  std::optional<Tensor> roughness;  ///< the square of Manning's n, if a map gives it
  /// The conductivity, and the suction times the deficit of moisture; empty if no water soaks in.
  Fields soil;
  std::vector<Stretch> stretches;  ///< the sides in the order of Side, and then the openings
  std::map<Direction, Rim> rims;
  /// FaceRules::inward for each axis of the whole grid, with the faces between its ghost cells.
  std::array<std::optional<Tensor>, 2> inward;
  bool has_rain = false;  ///< that is the same in every cell
  /// Whether each cell keeps what rounding takes from its depth, as a field after the conserved
  /// ones. Rain, a side or a slope can feed a deep cell by less than its last digit in each step.
  bool keeps_remainder = false;

  [[nodiscard]] bool is_on_gpu() const {
    return options.device.name() != "cpu" && options.device.name() != "reference";
  }
  [[nodiscard]] Shape shape() const { return {block.extent[y_axis], block.extent[x_axis]}; }
  [[nodiscard]] double cell_area() const { return spacing[0] * spacing[1]; }
  [[nodiscard]] bool has_friction() const { return roughness || problem.manning != 0; }

  /// Combines what `of` gives for each stretch of a side into values along a part of it. `part`
  /// cuts that out of the values of a Rim.
  template <class Part, class Function>
  [[nodiscard]] Fields by_stretch(int axis, int end, const Part& part, const Function& of) const {
    Fields values;
    for (int number = 0; number < std::ssize(stretches); ++number) {
      const Stretch& stretch = stretches[number];
      if (stretch.axis != axis || stretch.end != end) continue;
      const auto choose = [&](const Tensor& own, const Tensor& other) {
        const Tensor owners = part(rims.at(towards(axis, end)).stretch.value());
        return where(owners == number, own, other);
      };
      values = values.empty() ? of(stretch) : each(choose, of(stretch), values);
    }
    return values;
  }

  /// A part of the values of a Rim, as a plane that is one cell thick along `axis`.
  [[nodiscard]] Tensor along(const Tensor& values, int axis, std::int64_t first,
                             std::int64_t count) const {
    first += method_of(problem.scheme).ghosts;
    return expand_dims(slice(values, 0, first, first + count), axis);
  }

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
