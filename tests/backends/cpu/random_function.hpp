#pragma once

#include "ir/loop.hpp"

namespace frit::test {

/// A random function has an input of each type, in the order of DType, then an output of each, and
/// then one size from 0 to `largest_random_size`.
constexpr int random_types = static_cast<int>(f64) + 1;
constexpr int64_t random_input_size = 256, random_output_size = 8192, largest_random_size = 9;

/// A seeded Loop function of any operation on any type, in scalars and in vectors of up to `lanes`,
/// with loops, branches, variables, masks and gathers. It stores no NaN, since the bits of one are
/// not defined. With `is_crowded`, far more values are live at once than there are registers.
ir::Function random_function(unsigned seed, int lanes, bool is_crowded);

}  // namespace frit::test
