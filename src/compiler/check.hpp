#pragma once

#include <fmt/core.h>

#include "ir/kernel.hpp"
#include "ir/loop.hpp"
#include "support/environment.hpp"

namespace frit {

/// Verifies the result of a pass, at any of the three levels, and shows it when FRIT_DEBUG asks for
/// that.
template <class Level>
void check(std::string_view pass, const Level& level, int debug) {
  if (debug >= debug_passes)
    debug_print(fmt::format("=== after {} ===\n{}", pass, ir::to_string(level)));
  ir::verify(level);
}

}  // namespace frit
