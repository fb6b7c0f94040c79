#pragma once

#include "passes/loop/passes.hpp"

namespace frit::passes {

/// Replaces conversions of the 8-bit floats by arithmetic, and holds their bits as u8. It precedes
/// the legalisation of every back end, so none knows of those types.
LoopPass expand_fp8();

}  // namespace frit::passes
