#pragma once

#include "adreno/scheduler.hpp"

namespace simulator::adreno {

/// Carries out the packets of a submission.
void process(const Submission& submission);

}  // namespace simulator::adreno
