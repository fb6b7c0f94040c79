#pragma once

#include "setup.hpp"

namespace frit::sim {

/// The points of a line, each {x, y}.
using Polyline = std::vector<std::array<double, 2>>;

/// A line across the flow, as a staircase of the faces nearest to it.
class Section {
 public:
  Section(const Setup& setup, const Network& network, const Polyline& points,
          std::string_view name);

  /// The volume per unit of time that crosses it, from Step::discharges of every block.
  [[nodiscard]] double discharge(const Fields& discharges, Network& network) const;

 private:
  /// By axis, the places of this block's faces, and their widths with a sign.
  std::array<std::vector<std::int64_t>, 2> places_;
  std::array<std::vector<double>, 2> widths_;
};

}  // namespace frit::sim
