#pragma once

#include <frit/jit.hpp>

#include "problem.hpp"

namespace frit::sim {

/// A step to a neighbouring block: -1, 0 or 1 along each axis.
using Direction = std::array<int, 2>;

/// The direction of the start (0) or the end (1) of an axis.
inline Direction towards(int axis, int end) {
  Direction direction{};
  direction.at(axis) = 2 * end - 1;
  return direction;
}

/// A rectangle of cells: its first cell and its extent along each axis.
struct Block {
  std::array<std::int64_t, 2> first{}, extent{};

  [[nodiscard]] std::int64_t size() const { return extent[0] * extent[1]; }
  /// Where a cell of the grid comes among these cells, row by row, if it is one of them.
  [[nodiscard]] std::optional<std::int64_t> position_of(
      const std::array<std::int64_t, 2>& cell) const {
    const std::int64_t y = cell[y_axis] - first[y_axis], x = cell[x_axis] - first[x_axis];
    if (y < 0 || y >= extent[y_axis] || x < 0 || x >= extent[x_axis]) return std::nullopt;
    return y * extent[x_axis] + x;
  }
};

/// This process's block of a grid, and its communication with the ranks that have the others.
class Network {
 public:
  /// For a process that has the whole grid.
  explicit Network(const std::array<std::int64_t, 2>& cells) : cells(cells), block{{}, cells} {}
  /// For a grid that all ranks share. `peers` has the rank in each direction that has one.
  Network(const std::array<std::int64_t, 2>& cells, const Block& block,
          std::map<Direction, int> peers);

  /// Tensor code that sends each neighbour a tensor, and gives its answer of the same shape.
  [[nodiscard]] std::map<Direction, Tensor> exchange(const std::map<Direction, Tensor>& sent) const;
  /// The largest of the values that all processes give.
  double largest(double value);
  /// Replaces each number by its sum over all processes.
  void add_up(std::vector<std::int64_t>& numbers);

  /// Joins lists in which one process gives each value, and the others leave it 0.
  std::vector<double> assemble(std::vector<double> values);
  /// The sum of all processes' values, with the same bits however they are shared out.
  double total(const std::vector<double>& values);

  std::array<std::int64_t, 2> cells;  ///< the extent of the whole grid
  Block block;
  std::vector<Direction> neighbours;  ///< where other blocks lie; a wrap onto itself is none

 private:
  static Tensor greatest_of_all(const Tensor& own);

  std::map<Direction, int> peers_;
  Jit<Tensor(const Tensor&)> largest_{greatest_of_all};
};

}  // namespace frit::sim
