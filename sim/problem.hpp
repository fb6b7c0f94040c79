#pragma once

#include <fmt/core.h>

#include "schemes.hpp"

namespace frit::sim {

template <class... Args>
[[noreturn]] void reject(fmt::format_string<Args...> format, Args&&... args) {
  throw InputError(fmt::format(format, std::forward<Args>(args)...));
}

/// The conserved fields, in order.
std::vector<std::string> field_names(Equation equation);

/// The side at the start (0) or the end (1) of an axis.
const Boundary& side_of(const Problem& problem, int axis, int end);

/// Refuses what makes no sense, and what the scheme cannot do.
void validate(const Problem& problem);
/// Refuses a part of the physics that only kp07 has.
void require_kp07(const Problem& problem, std::string_view feature);

/// A wave speed that the time step allows for before any cell shows it, since inflow and rain can
/// fill a dry grid.
double arriving_speed(const Problem& problem, double spacing, double lowest_bed);

}  // namespace frit::sim
