#pragma once

#include "ir/node.hpp"

/// What the host does between the parts of a plan. Tensors pass between parts through numbered
/// places: the plan's inputs, then its outputs, then registers, whose memory a call borrows.
namespace frit::plan {

struct Step;
using Steps = std::vector<Step>;

struct Step {
  enum class Kind : std::uint8_t {
    /// Runs `part` on `places`: its inputs, then its outputs, whose bytes are `sizes`.
    run,
    /// Binds `symbols[0]` to the i64 in `places[0]`.
    read,
    /// Binds `symbols` to `sizes`, all at once.
    assign,
    /// Refuses the call unless `sizes[0]` holds.
    require,
    /// Takes `body` if the bool in `places[0]` is true or, with no place, `sizes[0]`. Else it takes
    /// `otherwise`.
    branch,
    /// Takes `body` for each `symbols[0]` below `sizes[0]`, in steps of `sizes[1]` if that is
    /// there,
    /// and while the bool in `places[0]` is true if there is one. `symbols[1]`, if there is one,
    /// gets the number of trips.
    loop,
    /// Exchanges the memory of the registers `places[0]` and `places[1]`.
    swap,
    /// Copies the `sizes[0]` bytes of `places[0]` to row `sizes[1]` of the register `places[1]`,
    /// which has `sizes[2]` rows or grows to have more.
    stack,
  };

  Kind kind = Kind::run;
  std::vector<int> places;
  ir::Exprs symbols, sizes;
  int part = 0;
  bool is_last = false;  ///< whether a run writes the plan's outputs
  bool reverse = false;  ///< whether a loop counts down
  std::string subject;   ///< for messages
  Steps body, otherwise;
};

}  // namespace frit::plan
