#pragma once

#include "ghosts.hpp"

namespace frit::sim {

/// A rectangle of cells: its first cell and its extent along each axis.
struct Block {
  std::array<std::int64_t, 2> first{}, extent{};
};

/// This process's block of a grid, and its communication with the other processes. The base class
/// serves a single process that has the whole grid.
class Network {
 public:
  using Messages = std::map<Direction, std::vector<std::byte>>;

  explicit Network(const std::array<std::int64_t, 2>& cells) : cells(cells), block{{}, cells} {}
  virtual ~Network() = default;

  /// Sends each neighbour its message. Each answers with one of the same size.
  virtual void start_exchange(Messages /*outgoing*/) {}
  virtual Messages finish_exchange() { return {}; }
  /// The largest of the values that all processes give.
  virtual double largest(double value) { return value; }

  std::array<std::int64_t, 2> cells;  ///< the extent of the whole grid
  Block block;
  std::vector<Direction> neighbours;  ///< where other blocks lie; a wrap onto itself is none
};

}  // namespace frit::sim
