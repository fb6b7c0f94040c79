#include "ghosts.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace frit::sim {
namespace {

using Kind = Boundary::Kind;

/// Makes the ghost cells beyond one side, as if all of it were one stretch.
class Beyond {
 public:
  /// `along` is where `cells` begin along the side, in the whole grid.
  Beyond(const Setup& setup, const Fields& cells, const Step& step, const Stretch& stretch,
         std::int64_t width, std::int64_t along)
      : setup_(setup),
        law_(setup.problem),
        stretch_(stretch),
        side_(stretch.boundary),
        cells_(cells),
        step_(step),
        axis_(stretch.axis),
        end_(stretch.end),
        normal_(axis_ == x_axis ? 1 : 2),
        width_(width),
        along_(along),
        last_(line(0)) {}

  [[nodiscard]] Fields ghosts() const {
    if (side_.kind == Kind::periodic) return edges(1 - end_, width_, axis_, cells_);
    if (side_.kind == Kind::wall) return mirrored();
    Shape shape = cells_[0].shape();
    shape[axis_] = width_;
    Fields ghosts = law_.is_gas()                 ? last_
                    : side_.kind == Kind::outfall ? brink()
                    : is_outlet(side_)            ? outlet()
                                                  : inlet();
    const std::vector<std::string> names = field_names(setup_.problem.equation);
    for (std::size_t field = 0; field < names.size(); ++field) {
      if (stretch_.series.contains(names[field])) ghosts[field] = given(names[field]);
    }
    return each([&](const Tensor& plane) { return broadcast_to(plane, shape); }, ghosts);
  }

 private:
  static constexpr std::size_t bed = 3;  ///< where Stage::fixed begins, for water

  static Fields edges(int end, std::int64_t width, int axis, const Fields& cells) {
    return each([&](const Tensor& plane) { return edge(plane, axis, end, width); }, cells);
  }

  /// The cells that lie `depth` cells inland, or the farthest that there are. They pass through one
  /// axis, or the compiler would take them for a stencil's shift on a narrow grid, and round
  /// otherwise.
  [[nodiscard]] Fields line(std::int64_t depth) const {
    const std::int64_t last = cells_[0].shape()[axis_] - 1;
    const std::int64_t place = std::clamp<std::int64_t>(end_ == 0 ? depth : last - depth, 0, last);
    return each([&](const Tensor& plane) { return expand_dims(squeeze(plane, axis_), axis_); },
                cut(cells_, axis_, place, last - place));
  }

  [[nodiscard]] bool has_fixed() const { return !setup_.fixed.empty(); }
  [[nodiscard]] double outward() const { return end_ == 0 ? -1 : 1; }
  [[nodiscard]] Tensor given(const std::string& name) const {
    const Tensor value = step_.given(stretch_.series.at(name));
    return name == "h" ? maximum(value, 0) : value;
  }
  [[nodiscard]] const Rim& rim() const { return setup_.rims.at(towards(axis_, end_)); }
  [[nodiscard]] Tensor along(const std::optional<Tensor>& values) const {
    return setup_.along(values.value(), axis_, along_, cells_[0].shape()[1 - axis_]);
  }

  /// How many cells each ghost cell is from the last one inside.
  [[nodiscard]] Tensor distance() const {
    const Tensor counts = arange(width_, cells_[0].dtype(), cells_[0].device());
    return expand_dims(end_ == 0 ? width_ - counts : counts + 1, 1 - axis_);
  }

  [[nodiscard]] Fields mirrored() const {
    Fields ghosts = each([&](const Tensor& plane) { return flip(plane, axis_); },
                         edges(end_, width_, axis_, cells_));
    ghosts[normal_] = -ghosts[normal_];
    if (has_fixed() && law_.is_gas() && axis_ == y_axis) ghosts.back() = -ghosts.back();
    return ghosts;
  }

  /// By Manning's law, the fall over one cell that keeps up a speed of 1 against friction.
  [[nodiscard]] Tensor resistance() const {
    const Problem& problem = setup_.problem;
    const Tensor shallowness = exp(-4.0 / 3 * log(maximum(last_[0], problem.dry_depth)));
    const double spacing = setup_.spacing.at(axis_);
    if (setup_.roughness) return along(rim().roughness) * spacing * shallowness;
    return problem.manning * problem.manning * spacing * shallowness;
  }

  /// The fall over one cell that would keep the water's speed as it is.
  [[nodiscard]] Tensor friction_fall() const {
    const Fields state = law_.primitive(last_);
    return resistance() * abs(state[normal_]) * sqrt(state[1] * state[1] + state[2] * state[2]);
  }

  /// The discharge for which the depth at the side is the normal depth on this fall. Water that
  /// arrives slower than its waves gets no faster than they are.
  [[nodiscard]] Tensor normal_discharge(const Tensor& fall) const {
    const Fields state = law_.primitive(last_);
    // The speed u across the side solves u * hypot(u, v) = drive.
    const Tensor drive = fall / resistance(), along = 0.5 * state[3 - normal_] * state[3 - normal_];
    const Tensor speed = sqrt(maximum(sqrt(along * along + drive * drive) - along, 0));
    return outward() * state[0] * minimum(speed, maximum(abs(state[normal_]), law_.sound(state)));
  }

  /// Whether the flow across the side is no more than rounding stirs up in a lake at rest. Over an
  /// uneven bed, the surface ripples by the last digit of the greatest depth, which the fastest
  /// wave bounds. A film can be as thin as those ripples, but it runs at a fair share of its wave
  /// speed.
  [[nodiscard]] Tensor is_still() const {
    constexpr double last_digits = 16, highest_froude = 0.01;
    const double epsilon = cells_[0].dtype() == f32 ? std::numeric_limits<float>::epsilon()
                                                    : std::numeric_limits<double>::epsilon();
    const Tensor fastest = step_.rate() * std::ranges::min(setup_.spacing);
    const Tensor ripple = last_digits * epsilon / law_.gravity() * fastest * fastest;
    return abs(last_[normal_]) <= law_.sound(last_) * minimum(ripple, highest_froude * last_[0]);
  }

  /// Water goes on as it arrives. Where it moves away from the side, no more follows it. Still
  /// water meets a wall too: a side that let each ripple out and none back in would pump a lake
  /// dry.
  [[nodiscard]] Fields outlet() const {
    Fields ghosts = last_;
    Tensor stays = outward() * last_[normal_] < 0;
    if (has_fixed()) {
      // No more leaves than arrives from inland, or a deep cell would drain a lake at rest.
      const Tensor arriving = maximum(outward() * line(1)[normal_], 0);
      ghosts[normal_] = outward() * minimum(outward() * last_[normal_], arriving);
    }
    const bool has_friction = setup_.has_friction();
    if (has_fixed() && (side_.kind == Kind::drain || has_friction)) {
      Tensor fall = along(rim().fall);
      // Beyond an outflow the ground falls only as far as the flow needs, so a lake stays at rest.
      if (side_.kind == Kind::outflow) fall = minimum(fall, friction_fall());
      if (side_.kind == Kind::drain && has_friction)
        ghosts[normal_] = where(fall > 0, normal_discharge(fall), ghosts[normal_]);
      ghosts[bed + fine_bed] = ghosts[bed + fine_bed] - fall * distance();
      if (side_.kind == Kind::drain) stays = stays | (is_still() & (fall == 0));
    }
    if (has_fixed() && side_.kind == Kind::outflow) stays = stays | is_still();
    return each([&](const Tensor& wall, const Tensor& open) { return where(stays, wall, open); },
                mirrored(), ghosts);
  }

  /// At a free outfall, water that is slower than its waves is drawn down to the critical state,
  /// with the Riemann invariant that it brings. Faster water does not notice the brink.
  [[nodiscard]] Fields brink() const {
    const Fields state = law_.primitive(last_);
    const Tensor speed = outward() * state[normal_], sound = law_.sound(state);
    const Tensor critical = maximum(speed + 2 * sound, 0) * (1.0 / 3);
    Fields ghosts = last_;
    ghosts[0] = where(speed < sound, critical * critical * (1 / law_.gravity()), last_[0]);
    ghosts[normal_] = outward() * ghosts[0] * maximum(speed, critical);
    ghosts[3 - normal_] = ghosts[0] * state[3 - normal_];
    if (has_fixed())
      ghosts[bed + fine_bed] = ghosts[bed + fine_bed] - along(rim().fall) * distance();
    return ghosts;
  }

  /// The fields that an inflow does not name.
  [[nodiscard]] Fields inlet() const {
    Fields ghosts = last_;
    const bool has_discharge = fixes_discharge(side_, axis_);
    if (side_.values.contains("surface")) {
      ghosts[0] = maximum(sea_depth(), 0);
    } else if (side_.values.contains("h")) {
      ghosts[0] = given("h");
    } else if (has_discharge) {
      // A discharge comes in at no less than its critical depth, or it could not enter a dry grid.
      const Tensor discharge = given(discharge_name(axis_));
      ghosts[0] = maximum(ghosts[0], exp(log(discharge * discharge / law_.gravity()) / 3));
    }
    if (has_discharge && has_fixed() && !side_.values.contains("surface"))
      ghosts[bed + fine_bed] = ghosts[bed + fine_bed] + upstream_rise() * distance();
    // Shallower water beyond the side moves along it no faster than the water inside. Across it, a
    // level drives no more than the critical discharge, which would otherwise feed on itself.
    const int tangent = 3 - normal_;
    ghosts[tangent] = where(ghosts[0] < last_[0], ghosts[0] / last_[0], 1) * last_[tangent];
    const Tensor critical = ghosts[0] * law_.sound(ghosts);
    ghosts[normal_] = clip(last_[normal_], -critical, critical);
    return ghosts;
  }

  [[nodiscard]] Tensor sea_depth() const {
    if (!has_fixed()) return given("surface");
    const Fields level = step_.given_in_parts(stretch_.series.at("surface"));
    return (level[0] - last_[bed + coarse_bed]) + (level[1] - last_[bed + fine_bed]);
  }

  /// A river comes down the slope that both its bed and its surface have at the side.
  [[nodiscard]] Tensor upstream_rise() const {
    const Fields inner = line(1);
    const Fields rises = each(std::minus(), last_, inner);
    const Tensor rise =
        maximum(rises[bed + coarse_bed] + rises[bed + fine_bed] + minimum(rises[0], 0), 0);
    return setup_.fixed.size() > in_domain ? rise * inner[bed + in_domain] : rise;
  }

  const Setup& setup_;
  Law law_;
  const Stretch& stretch_;
  const Boundary& side_;
  const Fields& cells_;
  const Step& step_;
  int axis_, end_, normal_;
  std::int64_t width_, along_;
  Fields last_;  ///< the cells at the side
};

/// The `width` ghost cells at one end of an axis of `cells`, which lie in the direction `from` as
/// seen from this process's block.
Fields ghosts_at(const Setup& setup, const Fields& cells, int axis, int end, std::int64_t width,
                 Direction from, const Received& received, const Step& step) {
  std::int64_t along = setup.block.first.at(1 - axis);
  if (axis == y_axis || from[y_axis] < 0) along -= method_of(setup.problem.scheme).ghosts;
  if (from[y_axis] > 0) along += setup.block.extent[y_axis];
  from.at(axis) = 2 * end - 1;
  if (received.contains(from)) return received.at(from);
  const auto part = [&](const Tensor& values) {
    return setup.along(values, axis, along, cells[0].shape()[1 - axis]);
  };
  return setup.by_stretch(axis, end, part, [&](const Stretch& stretch) {
    return Beyond(setup, cells, step, stretch, width, along).ghosts();
  });
}

Fields between(const Fields& before, const Fields& middle, const Fields& after, int axis) {
  const auto join = [&](const Tensor& a, const Tensor& b, const Tensor& c) {
    return concatenate({a, b, c}, axis);
  };
  return each(join, before, middle, after);
}

/// Adds ghost cells at both ends of an axis.
Fields extended(const Setup& setup, Fields cells, int axis, const Direction& from,
                const Received& received, const Step& step) {
  // A grid that is narrower than its ghosts is extended several times.
  for (std::int64_t missing = method_of(setup.problem.scheme).ghosts; missing > 0;) {
    const std::int64_t width = std::min(missing, cells[0].shape()[axis]);
    cells = between(ghosts_at(setup, cells, axis, 0, width, from, received, step), cells,
                    ghosts_at(setup, cells, axis, 1, width, from, received, step), axis);
    missing -= width;
  }
  return cells;
}

/// The rows from the neighbours to the south and the north, with their own ghost cells.
Received received_rows(const Setup& setup, const Received& received, const Step& step) {
  Received rows;
  for (const int end : {0, 1}) {
    const Direction direction = towards(y_axis, end);
    if (received.contains(direction))
      rows[direction] = extended(setup, received.at(direction), x_axis, direction, received, step);
  }
  return rows;
}

}  // namespace

Fields with_ghosts(const Setup& setup, const Fields& cells, const Received& received,
                   const Step& step) {
  return extended(setup, extended(setup, cells, x_axis, {}, received, step), y_axis, {},
                  received_rows(setup, received, step), step);
}

Received ghosts_alone(const Setup& setup, const Fields& cells, const Received& received,
                      const Step& step) {
  const int width = method_of(setup.problem.scheme).ghosts;
  Received ghosts;
  for (const int end : {0, 1})
    ghosts[towards(x_axis, end)] = ghosts_at(setup, cells, x_axis, end, width, {}, received, step);
  // The southern and northern ones depend on the first and last rows alone.
  const auto outer_rows = [&](const Fields& planes) {
    const auto both = [&](const Tensor& plane) {
      return concatenate({edge(plane, y_axis, 0, width), edge(plane, y_axis, 1, width)}, y_axis);
    };
    return each(both, planes);
  };
  const Fields rows = between(outer_rows(ghosts.at(towards(x_axis, 0))), outer_rows(cells),
                              outer_rows(ghosts.at(towards(x_axis, 1))), x_axis);
  const Received beside = received_rows(setup, received, step);
  for (const int end : {0, 1})
    ghosts[towards(y_axis, end)] = ghosts_at(setup, rows, y_axis, end, width, {}, beside, step);
  return ghosts;
}

}  // namespace frit::sim
