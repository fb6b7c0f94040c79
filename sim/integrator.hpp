#pragma once

#include "ghosts.hpp"
#include "ledger.hpp"
#include "step.hpp"

namespace frit::sim {

/// A time integrator: it holds a block's fields on the device, and queues time steps on them.
class Integrator {
 public:
  virtual ~Integrator() = default;
  virtual void step(int first_axis) = 0;
  /// As in Step::Result::cells.
  [[nodiscard]] virtual Fields fields() const = 0;
  /// Replaces the fields. With none, it only gives up their memory.
  virtual void hold(const Fields& fields) = 0;
  /// Starts a leg, with Forcing::leg.
  virtual void drive(Fields leg) { forcing = std::move(leg); }
  /// As Step::discharges.
  [[nodiscard]] virtual Fields discharges() = 0;

  /// What a Step is made from.
  [[nodiscard]] Fields clock() const {
    Fields all{rate, counts, tick};
    all.insert(all.end(), forcing.begin(), forcing.end());
    return all;
  }

  Tensor rate;      ///< the fastest wave, in cells per unit of time
  Tensor counts;    ///< the ticks to go, and the steps so far
  Tensor tick;      ///< the length of a tick in time
  Fields forcing;   ///< Forcing::leg
  Fields accounts;  ///< of the Ledger
};

/// Integrates a block that is the whole grid. A step is one submission, and the host does not wait.
std::unique_ptr<Integrator> whole_grid_integrator(const Setup& setup, const Ledger& ledger);
/// Integrates a block with neighbours. It computes the interior while their cells are on the way.
std::unique_ptr<Integrator> block_integrator(const Setup& setup, const Ledger& ledger,
                                             Network& network);
/// Integrates only the tiles that water can reach, and leaves the block to `dense` while they are
/// many. It gives `dense` itself back for a small block.
std::unique_ptr<Integrator> tile_integrator(const Setup& setup, const Ledger& ledger,
                                            Network& network, std::unique_ptr<Integrator> dense);

}  // namespace frit::sim
