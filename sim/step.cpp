#include "step.hpp"

#include <algorithm>
#include <cmath>

namespace frit::sim {

Step::Step(const Setup& setup, const Fields& clock) : setup_(setup), counts_(clock[1]) {
  const Problem& problem = setup.problem;
  const Tensor &rate = clock[0], &tick = clock[2];
  const double courant = problem.courant.value_or(method_of(problem.scheme).courant);
  const Tensor stable = courant / (setup.least_rate ? maximum(rate, *setup.least_rate) : rate);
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
}

Stage Step::stage_on(const Block& place, const Fields& around, int first_axis) const {
  const auto fixed = around.end() - std::ssize(setup_.fixed);
  Stage stage{setup_.problem, Law(setup_.problem),     setup_.spacing,       dt_,
              first_axis,     {around.begin(), fixed}, {fixed, around.end()}};
  for (const int axis : {y_axis, x_axis}) {
    const std::optional<FaceRules>& rules = setup_.faces.at(axis);
    if (!rules) continue;
    const std::int64_t first = setup_.block.first.at(axis) + place.first.at(axis);
    const auto part = [&](const Tensor& whole) {
      return slice(whole, axis, first, first + around[0].shape()[axis] - 1);
    };
    stage.faces.at(axis) = {part(rules->least), part(rules->most), part(rules->inward)};
  }
  return stage;
}

Step::Result Step::stage(int number, int first_axis, const Block& place, const Fields& around,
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
        update.discharges.at(axis) * trim(stage.faces.at(axis)->inward, axis, method.ghosts - 1);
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
    next.push_back(update.rain ? gain + weight * *update.rain : gain);
    if (is_last) {
      const Fields depth = add_with_remainder(start[0], next.back());
      next.front() = depth[0];
      next.back() = depth[1];
    }
  }
  if (!is_last) return result;
  Fields before = start;
  if (number == 0) std::ranges::copy(trim(stage.cells, method.ghosts), before.begin());
  next = each([&](const Tensor& a, const Tensor& b) { return where(moves, a, b); }, next, before);
  if (setup_.options.max_depth) next.push_back(maximum(start.back(), next[0]));
  return result;
}

Tensor Step::next_counts() const { return counts_ + stack({-ticks_, astype(ticks_ > 0, i64)}); }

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
