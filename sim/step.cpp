#include "step.hpp"

#include <algorithm>
#include <cmath>

#include "flood_maps.hpp"

namespace frit::sim {
namespace {

/// Green and Ampt's infiltration. `cells` are h, hu, hv and the depth's remainder, and gain the
/// depth that has soaked in and its remainder, which are `soaked` before the step.
void infiltrate(Fields& cells, const Fields& soaked, const Fields& soil, const Tensor& dt) {
  constexpr double least_divisor = 1e-30;
  // The rate K (1 + S / F) is taken in the middle of the step, so it is finite on dry soil too.
  const Tensor steady = soil[0] * dt, drawn = 2 * steady * soil[1];
  const Tensor middle = soaked[0] + 0.5 * steady;
  const Tensor capacity =
      steady + drawn / maximum(middle + sqrt(middle * middle + drawn), least_divisor);
  const Tensor taken = minimum(capacity, cells[0]);
  const Fields depth = add_with_remainder(cells[0], -taken);
  const Tensor kept = depth[0] / maximum(cells[0], least_divisor);
  // A cell that falls dry is exactly 0, and a dry one stays as it is, so that it can be passed
  // over.
  const auto slowed = [&](const Tensor& momentum) { return where(kept > 0, momentum * kept, 0); };
  const auto if_wet = [&](const Tensor& now, const Tensor& before) {
    return where(taken > 0, now, before);
  };
  const Fields total = each(if_wet, add_with_remainder(soaked[0], soaked[1] + taken), soaked);
  cells = {depth[0], slowed(cells[1]), slowed(cells[2]), cells[3] + depth[1], total[0], total[1]};
}

}  // namespace

Step::Step(const Setup& setup, const Fields& clock)
    : setup_(setup), forcing_(clock.begin() + 3, clock.end()), rate_(clock[0]), counts_(clock[1]) {
  const Problem& problem = setup.problem;
  const Tensor &rate = clock[0], &tick = clock[2];
  const double courant = problem.courant.value_or(method_of(problem.scheme).courant);
  const bool is_driven =
      setup.has_rain || forcing_.size() > 1 || forcing_[0].shape()[1] > Forcing::rain_column + 1;
  const Tensor stable =
      courant /
      (is_driven ? maximum(rate, entry(Forcing::value, Forcing::least_rate_column)) : rate);
  const auto count = [&](int place) { return squeeze(slice(counts_, 0, place, place + 1), 0); };
  const Tensor to_go = astype(count(0), rate.dtype());
  // The steps up to the end of the leg are of one length. Alternating sweeps cancel each other's
  // errors in pairs, so a second-order scheme ends on a pair.
  Tensor steps = maximum(ceil(to_go * tick / stable), 1);
  if (method_of(problem.scheme).alternates && method_of(problem.scheme).ghosts > 1) {
    const Tensor odd = astype(count(1) & 1, rate.dtype());
    steps = 2 * ceil(0.5 * (steps + odd)) - odd;
  }
  ticks_ = where(stable > 0, where(steps > 1, astype(to_go / steps, i64), count(0)), 0);
  dt_ = astype(ticks_, rate.dtype()) * tick;
  before_end_ = to_go * tick - 0.5 * dt_;
}

Tensor Step::entry(Forcing::Row row, int column) const {
  return reshape(slice(slice(forcing_[0], 0, row, row + 1), 1, column, column + 1), {});
}

Fields Step::given_in_parts(int column) const {
  return {entry(Forcing::value, column),
          entry(Forcing::lost, column) - entry(Forcing::slope, column) * before_end_};
}

Tensor Step::given(int column) const {
  return entry(Forcing::value, column) - entry(Forcing::slope, column) * before_end_;
}

FaceRules Step::face_rules(const Region& place, int axis, const Sizes& faces) const {
  const int ghosts = method_of(setup_.problem.scheme).ghosts;
  const auto number = [&](double value) { return full({}, value, dt_.dtype(), dt_.device()); };
  const auto first = setup_.block.first;
  FaceRules rules{broadcast_to(
      place.along(axis, setup_.inward.at(axis).value(), first.at(axis), 2 * ghosts - 1), faces)};
  const auto part = [&](const Tensor& values) {
    return broadcast_to(place.along(1 - axis, values, first.at(1 - axis), 2 * ghosts), faces);
  };
  for (const int end : {0, 1}) {
    const auto bounds = [&](const Stretch& stretch) -> Fields {
      const Boundary& side = stretch.boundary;
      if (fixes_discharge(side, axis))
        return Fields(2, given(stretch.series.at(discharge_name(axis))));
      const auto bound = [&](int outlets_end, double open) {
        return number(!is_open(side) || (is_outlet(side) && end == outlets_end) ? 0 : open);
      };
      return {bound(1, -INFINITY), bound(0, INFINITY)};
    };
    const Fields both = setup_.by_stretch(axis, end, part, bounds);
    rules.least.at(end) = both[0];
    rules.most.at(end) = both[1];
  }
  return rules;
}

std::optional<Tensor> Step::supply(const Region& place, const Fields& fixed) const {
  std::optional<Tensor> depth;
  if (setup_.has_rain) {
    depth = maximum(given(Forcing::rain_column), 0) * dt_;
    if (fixed.size() > in_domain)
      depth = *depth * trim(fixed[in_domain], method_of(setup_.problem.scheme).ghosts);
  }
  if (forcing_.size() == 1) return depth;
  const Tensor local =
      maximum(place.of(forcing_[1]) - place.of(forcing_[2]) * before_end_, 0) * dt_;
  return depth ? *depth + local : local;
}

Stage Step::stage_on(const Region& place, const Fields& around, int first_axis) const {
  const auto fixed = around.end() - std::ssize(setup_.fixed);
  Stage stage{setup_.problem, Law(setup_.problem),     setup_.spacing,       dt_,
              first_axis,     {around.begin(), fixed}, {fixed, around.end()}};
  for (const int axis : {y_axis, x_axis}) {
    if (setup_.inward.at(axis))
      stage.faces.at(axis) = face_rules(place, axis, sizes_of(left(around[0], axis)));
  }
  if (setup_.roughness) stage.roughness = place.of(*setup_.roughness);
  stage.supply = supply(place, stage.fixed);
  return stage;
}

Fields Step::discharges(const Fields& around) const {
  const Stage stage = stage_on(Block{{}, setup_.block.extent}, around, x_axis);
  const Update update = method_of(setup_.problem.scheme).advance(stage);
  return {update.discharges.begin(), update.discharges.end()};
}

Step::Result Step::stage(int number, int first_axis, const Region& place, const Fields& around,
                         const Fields& latest, const Fields& start) const {
  const Method& method = method_of(setup_.problem.scheme);
  const Stage stage = stage_on(place, around, first_axis);
  const Update update = method.advance(stage);
  const double weight = 1.0 / method.stages;
  // Steps are queued ahead. Those that find no time left, or a blow-up, must change nothing.
  const Tensor moves = dt_ > 0;
  Result result{update.cells};
  Fields& next = result.cells;
  for (const int axis : open_axes(setup_.problem)) {
    const Tensor entering =
        update.discharges.at(axis) *
        trim(trim(stage.faces.at(axis)->inward, 1 - axis, method.ghosts), axis, method.ghosts - 1);
    result.crossed.push_back(where(
        moves, weight * stage.ratio(axis) * (left(entering, axis) + right(entering, axis)), 0));
  }
  const bool is_last = number + 1 == method.stages;
  if (is_last && number > 0)
    next = each([](const Tensor& a, const Tensor& b) { return 0.5 * (a + b); }, next, start);
  if (setup_.keeps_remainder) {
    // The stages' changes of depth are gathered apart from it, and added once.
    Tensor gain = latest[next.size()];
    for (const int axis : {x_axis, y_axis})
      gain = gain + -weight * stage.ratio(axis) * jump(update.discharges.at(axis), axis);
    next.push_back(stage.supply ? gain + weight * *stage.supply : gain);
    if (is_last) {
      const Fields depth = add_with_remainder(start[0], next.back());
      next.front() = depth[0];
      next.back() = depth[1];
    }
  }
  if (!is_last) return result;
  if (!setup_.soil.empty()) {
    const auto soaked = start.begin() + std::ssize(next);
    infiltrate(next, {soaked, soaked + 2}, place.of(setup_.soil), dt_);
  }
  Fields before = start;
  if (number == 0) std::ranges::copy(trim(stage.cells, method.ghosts), before.begin());
  next = each([&](const Tensor& a, const Tensor& b) { return where(moves, a, b); }, next, before);
  const Fields maps =
      updated_maps(setup_.options, next, {start.begin() + std::ssize(next), start.end()},
                   given(Forcing::time_column) + 0.5 * dt_);
  next.insert(next.end(), maps.begin(), maps.end());
  return result;
}

Tensor Step::next_counts() const { return counts_ + stack({-ticks_, astype(ticks_ > 0, i64)}); }

std::vector<std::string> state_names(const Setup& setup) {
  std::vector<std::string> names = field_names(setup.problem.equation);
  if (setup.keeps_remainder) names.emplace_back("h_remainder");
  if (!setup.soil.empty()) names.insert(names.end(), {"infiltration", "infiltration_remainder"});
  for (const std::string& name : kept_maps(setup.options)) names.push_back(name);
  return names;
}

Tensor wave_rates(const Problem& problem, const std::array<double, 2>& spacing,
                  const Fields& cells) {
  const Law law(problem);
  const Fields state = law.primitive(cells);
  const Tensor sound = law.sound(state);
  const Tensor along_x = (abs(state[1]) + sound) * (1 / spacing[x_axis]);
  const Tensor along_y = (abs(state[2]) + sound) * (1 / spacing[y_axis]);
  Tensor is_physical = along_x + along_y < INFINITY;
  if (law.is_gas()) is_physical = is_physical & (state[0] > 0);
  return where(is_physical, maximum(along_x, along_y), INFINITY);
}

}  // namespace frit::sim
