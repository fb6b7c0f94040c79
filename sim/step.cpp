#include "step.hpp"

#include <cmath>

namespace frit::sim {

Step::Step(const Problem& problem, const std::array<double, 2>& spacing, double arriving_speed,
           const Tensor& rate, const Tensor& counts, const Tensor& tick)
    : problem_(problem), spacing_(spacing), counts_(counts) {
  const double finest = std::min(spacing[0], spacing[1]);
  const double courant = problem.courant.value_or(method_of(problem.scheme).courant);
  const Tensor stable = courant / maximum(rate, arriving_speed / finest);
  const auto count = [&](int place) { return squeeze(slice(counts, 0, place, place + 1), 0); };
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

Fields Step::stage(int number, int first_axis, Fields cells, const Fields& start) const {
  const Method& method = method_of(problem_.scheme);
  Stage stage{problem_, Law(problem_), spacing_, dt_, first_axis};
  if (cells.size() > field_names(problem_.equation).size()) {
    stage.fixed = cells.back();
    cells.pop_back();
  }
  stage.cells = cells;
  Fields next = method.advance(stage);
  if (number + 1 < method.stages) return next;
  if (number > 0)
    next = each([](const Tensor& a, const Tensor& b) { return 0.5 * (a + b); }, next, start);
  // Steps are queued ahead. Those that find no time left, or a blow-up, must change nothing.
  next =
      each([&](const Tensor& after, const Tensor& before) { return where(dt_ > 0, after, before); },
           next, number > 0 ? start : trim(cells, method.ghosts));
  if (start.size() > next.size()) next.push_back(maximum(start.back(), next[0]));
  return next;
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
