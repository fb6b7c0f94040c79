#pragma once

#include <fmt/core.h>

#include "schemes.hpp"

namespace frit::sim {

template <class... Args>
[[noreturn]] void reject(fmt::format_string<Args...> format, Args&&... args) {
  throw InputError(fmt::format(format, std::forward<Args>(args)...));
}

/// The names of an equation's conserved fields, in the order in which Fields holds them.
std::vector<std::string> field_names(Equation equation);

/// The boundary at the start (0) or the end (1) of an axis.
const Boundary& side_of(const Problem& problem, int axis, int end);
std::string_view side_name(int axis, int end);

/// Whether anything can cross a side and so enter or leave the grid.
bool is_open(const Boundary& side);
/// Whether a side only lets water out.
bool is_outlet(const Boundary& side);
/// The discharge of water through a side along `axis`, if the side fixes it. A depth that is given
/// with a discharge of 0 is a reservoir at rest, which fixes none.
std::optional<double> discharge_of(const Boundary& side, int axis);
/// The axes along which water can enter or leave.
std::vector<int> open_axes(const Problem& problem);

/// Refuses a problem with invalid values, or with physics that its scheme cannot solve.
void validate(const Problem& problem);
/// Refuses `feature`, a part of the physics that only the scheme kp07 has, under any other scheme.
void require_kp07(const Problem& problem, std::string_view feature);

/// A wave speed that the time step allows for before any cell shows it, since inflow and rain can
/// fill a dry grid.
double arriving_speed(const Problem& problem, double spacing, double lowest_bed);

}  // namespace frit::sim
