#pragma once

#include <frit/distributed.hpp>

#include "grid.hpp"

namespace frit::sim {

/// The processes of a run: those that mpirun started, or else this one.
class Cluster {
 public:
  [[nodiscard]] bool is_root() const { return rank_ == 0; }
  [[nodiscard]] int size() const { return size_; }

  /// Cuts the grid into one block per process, with borders as short as they can be.
  std::shared_ptr<Network> divide(const std::array<std::int64_t, 2>& cells, const Problem& problem);
  /// Runs a job on the root, which reads the whole grid of these fields as it needs their parts.
  /// Each process gives its block of them, and waits for the job to end.
  void lend(const NamedTensors& fields, const std::function<void(const Planes&)>& job) const;

 private:
  int rank_ = distributed::rank(), size_ = distributed::size();
  std::vector<Block> blocks_;
};

}  // namespace frit::sim
