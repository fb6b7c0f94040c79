#pragma once

#include "adreno/scheduler.hpp"

namespace simulator::adreno {

/// Adds a submission and all memory to the file FRIT_SIMULATOR_CAPTURE, if that is set, in the
/// format that Mesa's cffdump reads.
void capture(const Submission& submission);

}  // namespace simulator::adreno
