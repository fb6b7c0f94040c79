#include "law.hpp"

namespace frit::sim {

Law::Law(const Problem& problem)
    : is_gas_(problem.equation == Equation::euler),
      gravity_(problem.gravity.value_or(is_gas_ ? 0 : 9.81)),
      gamma_(problem.gamma),
      dry_depth_(problem.scheme == Scheme::kp07 ? problem.dry_depth : 0) {}

Fields Law::primitive(const Fields& conserved) const {
  const Tensor inverse = 1 / (dry_depth_ > 0 ? maximum(conserved[0], dry_depth_) : conserved[0]);
  Fields state{conserved[0], conserved[1] * inverse, conserved[2] * inverse};
  if (is_gas_) {
    const Tensor twice_kinetic = conserved[1] * state[1] + conserved[2] * state[2];
    state.push_back((gamma_ - 1) * (conserved[3] + -0.5 * twice_kinetic));
  }
  return state;
}

Fields Law::conserved(const Fields& primitive) const {
  Fields state{primitive[0], primitive[0] * primitive[1], primitive[0] * primitive[2]};
  if (is_gas_) {
    const Tensor twice_kinetic = state[1] * primitive[1] + state[2] * primitive[2];
    state.push_back(primitive[3] * (1 / (gamma_ - 1)) + 0.5 * twice_kinetic);
  }
  return state;
}

Fields Law::flux(const Fields& conserved) const {
  const Fields state = primitive(conserved);
  const Tensor& speed = state[1];
  Fields flux{conserved[1], conserved[1] * speed + pressure(state), conserved[2] * speed};
  if (is_gas_) flux.push_back((conserved[3] + state[3]) * speed);
  return flux;
}

Tensor Law::pressure(const Fields& state) const {
  return is_gas_ ? state[3] : (gravity_ / 2 * state[0]) * state[0];
}

Tensor Law::sound(const Fields& state) const {
  return sqrt(is_gas_ ? gamma_ * state[3] / state[0] : gravity_ * state[0]);
}

Tensor Law::margin(const Fields& state) const {
  return is_gas_ ? minimum(state[0], state[3]) : state[0];
}

Fields Law::decline(const Fields& state, const Fields& slopes) const {
  const Tensor& speed = state[1];
  const Tensor push = is_gas_ ? slopes[3] * (1 / state[0]) : gravity_ * slopes[0];
  Fields rates{speed * slopes[0] + state[0] * slopes[1], speed * slopes[1] + push,
               speed * slopes[2]};
  if (is_gas_) rates.push_back(speed * slopes[3] + gamma_ * state[3] * slopes[1]);
  return rates;
}

Fan outer_fan(const Law& law, const Fields& left, const Fields& right) {
  const Tensor left_sound = law.sound(left), right_sound = law.sound(right);
  return {minimum(left[1] - left_sound, right[1] - right_sound),
          maximum(left[1] + left_sound, right[1] + right_sound)};
}

Fan estimated_fan(const Law& law, const Fields& left, const Fields& right) {
  const Tensor left_sound = law.sound(left), right_sound = law.sound(right);
  const Tensor spread = right[1] - left[1];
  Tensor speed = 0.5 * (left[1] + right[1]) + (left_sound - right_sound);
  Tensor sound = maximum(0.5 * (left_sound + right_sound) + -0.25 * spread, 0);
  if (law.is_gas()) {
    const Tensor weight = 1 / (1 + sqrt(right[0] / left[0]));
    const Tensor other = 1 - weight;
    speed = weight * left[1] + other * right[1];
    sound = sqrt(weight * left_sound * left_sound + other * right_sound * right_sound +
                 0.5 * weight * other * spread * spread);
  }
  return {minimum(left[1] - left_sound, speed - sound),
          maximum(right[1] + right_sound, speed + sound)};
}

HllFlux::HllFlux(const Law& law, const Fields& left, const Fields& right, const Fan& fan) {
  constexpr double narrowest_fan = 1e-30;  // avoids 0 / 0 between two dry cells
  const Tensor slowest = minimum(fan.slowest, 0), fastest = maximum(fan.fastest, 0);
  const Tensor inverse = 1 / maximum(fastest - slowest, narrowest_fan);
  const Tensor left_share = fastest * inverse, right_share = -slowest * inverse;
  const Tensor from_left = left_share * (left[1] - slowest);
  const Tensor from_right = right_share * (right[1] - fastest);
  carried = each([&](const Tensor& a, const Tensor& b) { return from_left * a + from_right * b; },
                 law.conserved(left), law.conserved(right));
  const Tensor left_push = left_share * law.pressure(left);
  const Tensor right_push = right_share * law.pressure(right);
  pressure = left_push + right_push;
  if (law.is_gas()) carried[3] = carried[3] + left_push * left[1] + right_push * right[1];
}

Fields HllFlux::total() const {
  Fields flux = carried;
  flux[1] = flux[1] + pressure;
  return flux;
}

Tensor half_slope(const Tensor& jumps, int axis, const Operand& reach) {
  const Tensor before = left(jumps, axis), after = right(jumps, axis);
  const Tensor lowest = minimum(reach * maximum(before, after), 0);
  const Tensor highest = maximum(reach * minimum(before, after), 0);
  return minimum(maximum(0.25 * (before + after), lowest), highest);
}

}  // namespace frit::sim
