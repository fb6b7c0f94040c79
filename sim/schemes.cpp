// Lax-Friedrichs, and the schemes that sweep along one axis and then along the other.
#include "schemes.hpp"

namespace frit::sim {
namespace {

Update lax_friedrichs(const Stage& stage) {
  const auto along = [&](int axis) {
    const Tensor ratio = 0.5 * stage.ratio(axis);
    const Fields cells = trim(stage.cells, 1 - axis, 1);
    const Fields fluxes = facing(stage.law.flux(facing(stage.cells, axis)), axis);
    const auto part = [&](const Tensor& cell, const Tensor& flux) {
      return 0.25 * (cut(cell, axis, 0, 2) + cut(cell, axis, 2, 0)) +
             ratio * (cut(flux, axis, 0, 2) - cut(flux, axis, 2, 0));
    };
    return each(part, cells, trim(fluxes, 1 - axis, 1));
  };
  const auto discharge = [&](int axis) {
    const Fields cells = trim(facing(stage.cells, axis), 1 - axis, 1);
    return stage.bounded(0.5 * (left(cells[1], axis) + right(cells[1], axis)) +
                             -0.25 / stage.ratio(axis) * jump(cells[0], axis),
                         axis);
  };
  return {each(std::plus(), along(x_axis), along(y_axis)), {discharge(y_axis), discharge(x_axis)}};
}

/// The cells after a sweep along one axis, and the flux of mass through their faces.
struct Swept {
  Fields cells;
  Tensor discharge;
};

/// The cells between the faces after these fluxes have crossed them.
Swept updated(const Stage& stage, const Fields& cells, Fields fluxes, int axis) {
  fluxes[0] = stage.bounded(fluxes[0], axis);
  const std::int64_t ghosts = (cells[0].shape()[axis] - fluxes[0].shape()[axis] + 1) / 2;
  const auto update = [&](const Tensor& cell, const Tensor& flux) {
    return trim(cell, axis, ghosts) + -stage.ratio(axis) * jump(flux, axis);
  };
  return {each(update, cells, fluxes), fluxes[0]};
}

/// Toro's FORCE scheme: the mean of the Lax-Friedrichs and Richtmyer fluxes.
Swept force(const Stage& stage, const Fields& cells, int axis) {
  const Tensor ratio = stage.ratio(axis);
  const Fields fluxes = stage.law.flux(cells);
  const auto mean = [&](const Tensor& plane) {
    return 0.5 * (left(plane, axis) + right(plane, axis));
  };
  const auto halfway = [&](const Tensor& cell, const Tensor& flux) {
    return mean(cell) + -0.5 * ratio * jump(flux, axis);
  };
  const auto blend = [&](const Tensor& cell, const Tensor& flux, const Tensor& richtmyer) {
    return 0.5 * (mean(flux) + -0.5 / ratio * jump(cell, axis) + richtmyer);
  };
  const Fields richtmyer = stage.law.flux(each(halfway, cells, fluxes));
  return updated(stage, cells, each(blend, cells, fluxes, richtmyer), axis);
}

/// Where gravity acts along `axis`, the velocity that it adds in a step.
std::optional<Tensor> fall(const Stage& stage, int axis) {
  if (!stage.law.is_gas() || axis != y_axis || stage.law.gravity() == 0) return std::nullopt;
  return -stage.law.gravity() * stage.dt;
}

Swept hll(const Stage& stage, const Fields& cells, int axis) {
  const Fields state = stage.law.primitive(cells);
  const Fields a = left(state, axis), b = right(state, axis);
  return updated(stage, cells, HllFlux(stage.law, a, b, estimated_fan(stage.law, a, b)).total(),
                 axis);
}

/// MUSCL-Hancock: limited slopes, half a step within each cell, and then the fluxes.
Swept hancock(const Stage& stage, const Fields& cells, int axis, double steepness,
              Fan (*fan_of)(const Law&, const Fields&, const Fields&)) {
  const Law& law = stage.law;
  const Fields state = law.primitive(cells);
  const Fields now = trim(state, axis, 1);
  const Fields slopes =
      each([&](const Tensor& plane) { return half_slope(jump(plane, axis), axis, steepness / 2); },
           state);
  Fields midway = each(
      [&](const Tensor& value, const Tensor& rate) { return value + -stage.ratio(axis) * rate; },
      now, law.decline(now, slopes));
  const std::optional<Tensor> gain = fall(stage, axis);
  if (gain) {
    const std::int64_t swept = (stage.fixed[0].shape()[x_axis] - now[0].shape()[x_axis]) / 2;
    midway[1] = midway[1] + 0.5 * *gain * trim(trim(stage.fixed[0], x_axis, swept), y_axis, 1);
  }
  Fields low = each(std::minus(), midway, slopes), high = each(std::plus(), midway, slopes);
  // Near a vacuum the face values can turn negative, and the cell then falls back to first order.
  const Tensor is_safe = minimum(law.margin(low), law.margin(high)) > 0;
  const auto or_flat = [&](const Tensor& face, const Tensor& cell) {
    return where(is_safe, face, cell);
  };
  const Fields a = left(each(or_flat, high, now), axis), b = right(each(or_flat, low, now), axis);
  Swept next = updated(stage, cells, HllFlux(law, a, b, fan_of(law, a, b)).total(), axis);
  if (gain) {
    const Tensor push = trim(midway[0], axis, 1) * *gain;
    next.cells[1] = next.cells[1] + push;
    next.cells[3] = next.cells[3] + push * trim(midway[1], axis, 1);
  }
  return next;
}

Swept hll2(const Stage& stage, const Fields& cells, int axis) {
  return hancock(stage, cells, axis, 1.8, estimated_fan);
}

Swept central_upwind(const Stage& stage, const Fields& cells, int axis) {
  return hancock(stage, cells, axis, 1.3, outer_fan);
}

/// Toro's weighted average flux over two gravity waves and a shear wave.
Swept waf(const Stage& stage, const Fields& cells, int axis) {
  const Fields state = stage.law.primitive(cells), fluxes = stage.law.flux(cells);
  const Fan fan = estimated_fan(stage.law, left(state, axis), right(state, axis));
  const Tensor inverse = 1 / (fan.fastest - fan.slowest);
  // A wave leans towards its upwind side, and the less so the smoother it is.
  const auto lean = [&](const Tensor& speeds, const Tensor& strengths) {
    const Tensor speed = trim(speeds, axis, 1), here = trim(strengths, axis, 1);
    const Tensor upwind = where(speed > 0, cut(strengths, axis, 0, 2), cut(strengths, axis, 2, 0));
    const Tensor ratio = where(here == 0, 0, upwind / here);
    const Tensor limiter = clip(minimum(2 * ratio, 0.5 + 0.5 * ratio), 0, 2);
    const Tensor amount = 0.5 * (1 - (1 - abs(speed * stage.ratio(axis))) * limiter);
    return where(speed > 0, amount, -amount);
  };
  const auto slow_jump = [&](int field) {
    return (fan.fastest * jump(cells[field], axis) - jump(fluxes[field], axis)) * inverse;
  };
  const Tensor slow_lean = lean(fan.slowest, slow_jump(0));
  const Tensor fast_lean = lean(fan.fastest, jump(cells[0], axis) - slow_jump(0));
  const auto average = [&](const Tensor& plane) {
    return trim(0.5 * (left(plane, axis) + right(plane, axis)), axis, 1);
  };
  Fields faces;
  for (const int field : {0, 1}) {
    const Tensor slow = fan.slowest * slow_jump(field);
    const Tensor fast = jump(fluxes[field], axis) - slow;
    faces.push_back(average(fluxes[field]) - slow_lean * trim(slow, axis, 1) -
                    fast_lean * trim(fast, axis, 1));
  }
  const Tensor drift =
      (left(fluxes[0], axis) + fan.slowest * slow_jump(0)) / (left(cells[0], axis) + slow_jump(0));
  const Tensor shear = jump(state[2], axis);
  faces.push_back(faces[0] * (average(state[2]) - lean(drift, shear) * trim(shear, axis, 1)));
  return updated(stage, cells, faces, axis);
}

/// Dimensional splitting: a sweep along one axis and then along the other. The first sweep also
/// updates the ghost cells that the second one reads.
template <Swept (*sweep)(const Stage&, const Fields&, int)>
Update split(const Stage& stage) {
  const int first = stage.first_axis, second = 1 - first;
  const Swept half = sweep(stage, facing(stage.cells, first), first);
  const Swept whole = sweep(stage, facing(facing(half.cells, first), second), second);
  Update update{facing(whole.cells, second)};
  update.discharges.at(first) =
      trim(half.discharge, second, method_of(stage.problem.scheme).ghosts);
  update.discharges.at(second) = whole.discharge;
  return update;
}

}  // namespace

const Method& method_of(Scheme scheme) {
  static constexpr std::array<Method, 7> methods{{
      {"lxf", 1, 1, 0.45, 0.5, false, false, lax_friedrichs},
      {"force", 1, 1, 0.9, 1, false, true, split<force>},
      {"hll", 1, 1, 0.9, 1, false, true, split<hll>},
      {"hll2", 2, 1, 0.8, 1, true, true, split<hll2>},
      {"kp07", 3, 2, 0.45, 0.5, false, false, kurganov_petrova},
      {"kp07-split", 2, 1, 0.8, 1, true, true, split<central_upwind>},
      {"waf", 2, 1, 0.8, 1, false, true, split<waf>},
  }};
  return methods.at(static_cast<std::size_t>(scheme));
}

}  // namespace frit::sim
