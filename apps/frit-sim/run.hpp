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
  double time = 0;                      ///< that was reached
  std::optional<WaterBalance> balance;  ///< unless it is a gas
  int signal = 0;                       ///< that stopped the run at a checkpoint, if any
};

/// From its start, SIGTERM and SIGINT stop the run instead of the process.
Summary run(const Scenario& scenario, const RunOptions& options, Cluster& cluster);

}  // namespace frit::sim
