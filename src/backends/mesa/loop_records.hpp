#pragma once

#include "ir/loop.hpp"

/// Loop functions as bytes, for another process of the same version. No file keeps them.
namespace frit::plan {

struct LoopUnit {
  std::vector<ir::Function> functions;  ///< without their grids
  bool fast_math = false;
};

std::string encode_unit(LoopUnit unit);
LoopUnit decode_unit(std::string_view bytes);

}  // namespace frit::plan
