#pragma once

#include <frit/interrupt.hpp>

namespace frit {

/// Calls the innermost InterruptCheck of this thread, if there is one and it is time to.
void poll_interrupt();

}  // namespace frit
