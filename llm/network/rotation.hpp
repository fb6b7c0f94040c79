#pragma once

#include "files/checkpoint.hpp"

namespace frit::llm {

/// The angle, in radians a position, by which each of a head's pairs of features turns.
std::vector<float> frequencies_of(const Rotation& rotation, std::int64_t pairs);
double gain_of(const Rotation& rotation);

}  // namespace frit::llm
