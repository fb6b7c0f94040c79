#pragma once

#include "ir/kernel.hpp"
#include "target/target.hpp"

namespace frit::schedule::gpu {

/// A loop whose body is a whole program, of which one run is to make many trips.
struct RolledLoop {
  static constexpr int64_t trips_per_run = 1024;

  struct Carried {
    int input = 0, output = 0;  ///< positions among the program's
  };
  struct Stacked {
    int output = 0;
    ir::Expr row;  ///< an expression of `trip`
  };

  ir::Expr trip;   ///< the symbol that counts up; in the result, the first trip of a run
  ir::Expr trips;  ///< of the whole loop
  std::vector<Carried> carried;
  std::vector<Stacked> stacked;  ///< these outputs gain a first dimension of `trips`
};

/// Puts the kernels that depend on the trip into recurrences, which keep all that they pass on in
/// shared memory. Returns the test of sizes under which that beats a launch for each kernel and
/// trip. If it is the constant false, the program is spoilt.
ir::Expr roll_loop(ir::Program& program, const RolledLoop& loop, const Target& target);

}  // namespace frit::schedule::gpu
