#pragma once

#include <array>

#include "ir/expr.hpp"

namespace frit::ir {

/// One launch of a user's own kernel. The compiler knows only which tensors it reads and writes.
struct ForeignCall {
  struct Argument {
    int tensor = -1;  ///< among `tensors`, or -1 for a number
    Expr bits = 0;    ///< of a number, as i64; it may depend on symbols
  };
  struct Operand {
    bool written = false;
    std::vector<int64_t> strides;  ///< as the kernel expects them; none for row-major
  };

  std::string name;
  std::string target;  ///< what `binary` was compiled for
  std::string binary;
  std::string entry;
  std::array<int64_t, 3> grid{1, 1, 1};
  std::array<int, 3> block{1, 1, 1};
  int64_t shared_bytes = 0;
  std::vector<Argument> arguments;
  std::vector<Operand> tensors;
};

}  // namespace frit::ir
