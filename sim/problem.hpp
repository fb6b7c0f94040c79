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

/// The axis that crosses a side, and the end of it where the side lies.
inline int axis_of(Side side) { return side == Side::west || side == Side::east ? x_axis : y_axis; }
inline int end_of(Side side) { return static_cast<int>(side) % 2; }

/// Whether anything can cross a side and so enter or leave the grid.
bool is_open(const Boundary& side);
/// Whether a side only lets water out.
bool is_outlet(const Boundary& side);
/// Whether a series is the constant 0.
bool is_nothing(const Series& series);
/// The field that is the discharge of water along an axis.
inline std::string discharge_name(int axis) { return axis == x_axis ? "hu" : "hv"; }
/// Whether an inflow along `axis` fixes the discharge of water. A depth that is given with a
/// discharge of 0 is a reservoir at rest, which fixes none.
bool fixes_discharge(const Boundary& side, int axis);
/// The axes along which water can enter or leave.
std::vector<int> open_axes(const Problem& problem);

/// Refuses a problem with invalid values, or with physics that its scheme cannot solve.
void validate(const Problem& problem);
void validate_side(const Problem& problem, const Boundary& side, int axis, std::string_view name);
/// Refuses a table whose times do not rise, or a value below `least`.
void validate_series(const Series& series, std::string_view name, double least);
/// Refuses `feature`, a part of the physics that only the scheme kp07 has, under any other scheme.
void require_kp07(const Problem& problem, std::string_view feature);

/// The speed of the waves that an inflow with these values can bring into a dry grid.
double arriving_speed(const Problem& problem, const std::map<std::string, double>& values,
                      double lowest_bed);

}  // namespace frit::sim
