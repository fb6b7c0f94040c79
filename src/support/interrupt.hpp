#pragma once

#include <frit/interrupt.hpp>

namespace frit {

/// How often a thread polls while it waits.
constexpr std::chrono::milliseconds poll_interval{20};

}  // namespace frit
