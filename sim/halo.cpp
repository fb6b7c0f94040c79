#include "halo.hpp"

namespace frit::sim {

Strips exchange_strips(const Setup& setup, const Network& network, const Fields& operands) {
  const int ghosts = method_of(setup.problem.scheme).ghosts;
  Strips strips;
  for (const Direction& direction : network.neighbours) {
    const auto part = [&](Tensor plane) {
      for (const int axis : {y_axis, x_axis}) {
        if (direction.at(axis) != 0)
          plane = edge(plane, axis, direction.at(axis) > 0 ? 1 : 0, ghosts);
      }
      return plane;
    };
    strips[direction] = stack(each(part, operands));
  }
  return network.exchange(strips);
}

Received unstacked(const Strips& strips) {
  Received received;
  for (const auto& [direction, strip] : strips) {
    for (int field = 0; field < strip.shape()[0]; ++field)
      received[direction].push_back(squeeze(slice(strip, 0, field, field + 1), 0));
  }
  return received;
}

}  // namespace frit::sim
