#pragma once

#include "target/target.hpp"

namespace frit::device::amd {

/// An AMD GPU of any name from gfx900 on, such as "gfx1101", with that many compute units.
Target amd_target(std::string name, int compute_units);

}  // namespace frit::device::amd
