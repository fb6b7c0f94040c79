#pragma once

#include "cluster.hpp"
#include "scenario.hpp"

namespace frit::sim {

struct RunOptions {
  SolverOptions solver;
  std::filesystem::path output;
  bool restart = false;
  double checkpoint_seconds = 0;  ///< of the wall clock; 0 for none
};

struct Summary {
  std::int64_t steps = 0;  ///< since the start or the restart
  double seconds = 0;
};

Summary run(const Scenario& scenario, const RunOptions& options, Cluster& cluster);

}  // namespace frit::sim
