// One Euler stage of the central-upwind scheme of Kurganov and Petrova. The bed enters through the
// hydrostatic reconstruction of Audusse and others, which keeps a lake at rest even at its shore.
// Depths stay positive because no cell gives more than it holds, as in Bollermann's draining time.
#include <algorithm>

#include "problem.hpp"
#include "schemes.hpp"

namespace frit::sim {
namespace {

constexpr double steepness = 1.3;

/// The fluxes and forces along one axis, for the inner cells and one ring of ghost cells.
struct Crossing {
  Fields carried;  ///< the fluxes across the faces, without the pressure term
  Tensor force;    ///< per cell, the force against the momentum along the axis
};

/// A cell outside the domain is a wall: across a face, its neighbour sees its own mirror image.
Fields or_mirrored(const Tensor& inside, const Fields& own, Fields other) {
  other[1] = -other[1];
  return each([&](const Tensor& a, const Tensor& b) { return where(inside > 0, a, b); }, own,
              other);
}

bool has_outlet(const Problem& problem, int axis) {
  const auto lets_out = [&](const Opening& opening) {
    return axis_of(opening.side) == axis && is_outlet(opening.boundary);
  };
  return is_outlet(side_of(problem, axis, 0)) || is_outlet(side_of(problem, axis, 1)) ||
         std::ranges::any_of(problem.openings, lets_out);
}

Crossing crossing(const Stage& stage, const Fields& primitive, int axis) {
  const Law& law = stage.law;
  const Fields state = trim(facing(primitive, axis), 1 - axis, 2);
  const Fields bed = trim(stage.fixed, 1 - axis, 2);
  const bool has_gaps = bed.size() > in_domain;
  // Nothing passes a face to a cell outside the domain, and the surface is level across it.
  const auto if_open = [&](const Tensor& faces, std::int64_t outer) {
    if (!has_gaps) return faces;
    return faces * trim(left(bed[in_domain], axis) * right(bed[in_domain], axis), axis, outer);
  };
  const Fields middle = trim(state, axis, 1);
  Fields jumps = each([&](const Tensor& plane) { return if_open(jump(plane, axis), 0); }, state);
  // The velocity there is 0, so the jump to a mirror image is twice as large.
  if (has_gaps) jumps[1] = 2 * jump(state[1], axis) - jumps[1];
  const Fields slopes =
      each([&](const Tensor& plane) { return half_slope(plane, axis, steepness / 2); }, jumps);
  Fields a = left(each(std::plus(), middle, slopes), axis);
  Fields b = right(each(std::minus(), middle, slopes), axis);
  if (bed.empty()) {
    HllFlux flux(law, a, b, outer_fan(law, a, b));
    flux.carried[0] = stage.bounded(flux.carried[0], axis);
    return {flux.carried, jump(flux.pressure, axis)};
  }
  // Only differences of the bed appear, so a thin film on high ground keeps its digits.
  const Tensor rise = if_open(jump(bed[coarse_bed], axis) + jump(bed[fine_bed], axis), 0);
  // Slopes that take more than half a jump each can cross, and raise a step that faces downhill.
  // A film that is thinner than the step would be trapped behind it, and speed up for ever.
  const Tensor is_film = middle[0] < maximum(abs(left(rise, axis)), abs(right(rise, axis)));
  const Tensor reach = where(is_film, 0.5, full({}, steepness / 2, rise.dtype(), rise.device()));
  const Tensor surface_slope = half_slope(jumps[0] + rise, axis, reach);
  const Tensor bed_slope = surface_slope - slopes[0];
  const Tensor step = trim(rise, axis, 1) - (left(bed_slope, axis) + right(bed_slope, axis));
  a[0] = maximum(a[0] - maximum(step, 0), 0);
  b[0] = maximum(b[0] + minimum(step, 0), 0);
  if (has_gaps) {
    const Tensor inside = trim(bed[in_domain], axis, 1);
    a = or_mirrored(left(inside, axis), a, b);
    b = or_mirrored(right(inside, axis), b, a);
  }
  HllFlux flux(law, a, b, outer_fan(law, a, b));
  if (has_outlet(stage.problem, axis)) {
    // Where an outlet acts as a wall, the flux is only rounding, which must not leak out.
    const Tensor is_mirror = (trim(trim(stage.faces.at(axis)->inward, 1 - axis, 2), axis, 1) != 0) &
                             (left(middle[0], axis) == right(middle[0], axis)) &
                             (left(middle[1], axis) == -right(middle[1], axis)) &
                             (trim(rise, axis, 1) == 0);
    flux.carried[0] = where(is_mirror, 0, flux.carried[0]);
  }
  flux.carried[0] = if_open(stage.bounded(flux.carried[0], axis), 1);
  return {flux.carried, right(flux.pressure - law.pressure(a), axis) -
                            left(flux.pressure - law.pressure(b), axis) +
                            trim(2 * law.gravity() * middle[0] * surface_slope, axis, 1)};
}

/// The share of its momentum that a cell keeps, from an implicit step of Manning's law.
Tensor after_friction(const Stage& stage, const Fields& cells) {
  const Problem& problem = stage.problem;
  const Tensor depth = maximum(cells[0], problem.dry_depth);
  const Tensor discharge = sqrt(cells[1] * cells[1] + cells[2] * cells[2]);
  const double pull = 4 * stage.law.gravity();
  const Tensor drag = stage.roughness ? pull * stage.dt * *stage.roughness
                                      : pull * problem.manning * problem.manning * stage.dt;
  return 2 / (1 + sqrt(1 + drag * discharge * exp(-7.0 / 3 * log(depth))));
}

}  // namespace

Update kurganov_petrova(const Stage& stage) {
  const Fields primitive = stage.law.primitive(stage.cells);
  const std::array crossings{crossing(stage, primitive, y_axis),
                             crossing(stage, primitive, x_axis)};
  const auto outflow = [&](int axis) {
    const Tensor& flow = crossings.at(axis).carried[0];
    return stage.ratio(axis) * (maximum(right(flow, axis), 0) - minimum(left(flow, axis), 0));
  };
  const Tensor depth = trim(stage.cells[0], 2), wanted = outflow(x_axis) + outflow(y_axis);
  constexpr double least_divisor = 1e-30;  // fast division takes a subnormal number for 0
  const Tensor granted = where(wanted > depth, depth / maximum(wanted, least_divisor), 1);

  Update update;
  Fields cells = trim(stage.cells, 3);
  for (const int axis : {x_axis, y_axis}) {
    const Fields carried = trim(crossings.at(axis).carried, 1);
    const Tensor shares = trim(granted, 1 - axis, 1);
    const Tensor share = where(carried[0] > 0, left(shares, axis), right(shares, axis));
    const Fields fluxes = each([&](const Tensor& flux) { return share * flux; }, carried);
    update.discharges.at(axis) = fluxes[0];
    Fields losses = each([&](const Tensor& flux) { return jump(flux, axis); }, fluxes);
    losses[1] = losses[1] + trim(crossings.at(axis).force, 1);
    cells = each(
        [&](const Tensor& cell, const Tensor& loss) { return cell + -stage.ratio(axis) * loss; },
        cells, facing(losses, axis));
  }
  cells[0] = maximum(cells[0], 0);  // rounding can leave a drained cell slightly negative
  if (stage.supply) cells[0] = cells[0] + *stage.supply;
  Tensor kept = minimum(cells[0] * (1 / stage.problem.dry_depth), 1);
  if (stage.roughness || stage.problem.manning != 0) kept = kept * after_friction(stage, cells);
  update.cells = {cells[0], cells[1] * kept, cells[2] * kept};
  return update;
}

}  // namespace frit::sim
