#pragma once

#include "ghosts.hpp"

namespace frit::sim {

/// A rectangle of cells, by axis.
struct Block {
  std::array<std::int64_t, 2> first{}, extent{};
};

/// This process's share of a grid, and its way to the others. By itself it is the only one.
class Network {
 public:
  using Messages = std::map<Direction, std::vector<std::byte>>;

  explicit Network(const std::array<std::int64_t, 2>& cells) : cells(cells), block{{}, cells} {}
  virtual ~Network() = default;

  /// Sends each neighbour its message. It answers with one of the same size.
  virtual void start_exchange(Messages /*outgoing*/) {}
  virtual Messages finish_exchange() { return {}; }
  /// The largest of the values that all processes give.
  virtual double largest(double value) { return value; }

  std::array<std::int64_t, 2> cells;  ///< of the whole grid
  Block block;
  std::vector<Direction> neighbours;  ///< without those that the block is to itself
};

}  // namespace frit::sim
