#pragma once

#include <frit/interrupt.hpp>

namespace frit {

/// How often a thread polls while it waits.
constexpr std::chrono::milliseconds poll_interval{20};

/// Reports progress, and calls the innermost InterruptCheck of this thread, if it is time to.
void poll_interrupt();

}  // namespace frit
