#pragma once

#include "ir/layout.hpp"
#include "plan/steps.hpp"
#include "schedule/gpu/roll_loop.hpp"

namespace frit::plan {

/// A graph as steps between parts that have no control.
struct Staged {
  struct Part {
    ir::Graph graph;
    ir::Layouts layouts;
    std::optional<schedule::gpu::RolledLoop> loop;  ///< if a run is to make many trips
  };

  std::vector<Part> parts;
  Steps steps;  ///< the last is the run that writes the outputs
  int registers = 0;
};

/// Cuts a graph at its loops, branches and measures. Those that do not wait for each other get
/// their inputs from one part, and a value is computed in the first part that needs it.
Staged stage(const ir::Graph& graph, const ir::Layouts& layouts);

}  // namespace frit::plan
