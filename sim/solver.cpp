#include "stepper.hpp"

namespace frit::sim {

Solver::Solver(const Problem& problem, const NamedTensors& initial, const SolverOptions& options)
    : stepper_(std::make_unique<Stepper>(problem, initial, options)) {}
Solver::Solver(Solver&&) noexcept = default;
Solver& Solver::operator=(Solver&&) noexcept = default;
Solver::~Solver() = default;

void Solver::advance_to(double time, std::int64_t max_steps) {
  stepper_->advance_to(time, max_steps);
}

void Solver::set_rain(const Series& rain) { stepper_->set_rain(rain); }
void Solver::set_source(std::size_t number, const Series& discharge) {
  stepper_->set_source(number, discharge);
}
void Solver::set_boundary(Side side, const std::string& name, const Series& value) {
  stepper_->set_inflow(static_cast<std::size_t>(side), name, value);
}
void Solver::set_opening(std::size_t number, const std::string& name, const Series& value) {
  const std::size_t count = stepper_->problem().openings.size();
  if (number >= count) reject("there is no opening {}; the problem has {}", number, count);
  stepper_->set_inflow(static_cast<std::size_t>(Side::north) + 1 + number, name, value);
}

double Solver::time() const { return stepper_->clock().time(); }
std::int64_t Solver::steps() const { return stepper_->clock().steps; }
NamedTensors Solver::fields() const { return stepper_->fields(); }
WaterBalance Solver::balance() const { return stepper_->balance(); }
double Solver::discharge_through(const std::vector<std::array<double, 2>>& points) const {
  return stepper_->discharges_through({stepper_->section(points, "the section")})[0];
}

}  // namespace frit::sim
