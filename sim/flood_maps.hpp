#pragma once

#include "setup.hpp"

/// What each cell remembers of a flood: its greatest depth, speed and hazard, and when it came.
namespace frit::sim {

/// The maps that the steps carry. The greatest level follows from the greatest depth.
std::vector<std::string> kept_maps(const SolverOptions& options);

/// Those maps, once they have also seen `cells` at `time`. An arrival is infinite until it happens.
Fields updated_maps(const SolverOptions& options, const Fields& cells, const Fields& maps,
                    const Tensor& time);

/// Turns the kept maps among `fields` into those that the options ask for.
void present_maps(const Setup& setup, NamedTensors& fields);

}  // namespace frit::sim
