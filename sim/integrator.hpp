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

  Tensor rate;      ///< the fastest wave, in cells per unit of time
  Tensor counts;    ///< the ticks to go, and the steps so far
  Tensor tick;      ///< the length of a tick in time
  Fields accounts;  ///< of the Ledger
};

/// Integrates a block that is the whole grid. A step is one submission, and the host does not wait.
std::unique_ptr<Integrator> whole_grid_integrator(const Setup& setup, const Ledger& ledger,
                                                  const Fields& fields);
/// Integrates a block with neighbours. It computes the interior while their cells are on the way.
std::unique_ptr<Integrator> block_integrator(const Setup& setup, const Ledger& ledger,
                                             const Fields& fields, Network& network);

}  // namespace frit::sim
