#include <frit/jit.hpp>

#include "integrator.hpp"

namespace frit::sim {
namespace {

class WholeGridIntegrator final : public Integrator {
 public:
  WholeGridIntegrator(const Setup& setup, Fields fields)
      : setup_(setup),
        fields_(std::move(fields)),
        step_([this](const Fields& start, const Fields& clock,
                     int axis) { return trace(start, clock, axis); },
              {.fast_math = setup.options.fast_math, .tune = setup.options.tune}) {}

  void step(int first_axis) override {
    fields_ = step_(fields_, {rate, counts, tick}, first_axis);
    for (Tensor* part : {&counts, &rate}) {
      *part = fields_.back();
      fields_.pop_back();
    }
  }

  [[nodiscard]] Fields fields() const override { return fields_; }

 private:
  [[nodiscard]] Fields trace(const Fields& start, const Fields& clock, int first_axis) const {
    const Problem& problem = setup_.problem;
    const Step step(problem, setup_.spacing, setup_.arriving_speed, clock[0], clock[1], clock[2]);
    Fields cells = start;
    for (int stage = 0; stage < method_of(problem.scheme).stages; ++stage) {
      cells.resize(field_names(problem.equation).size());
      if (setup_.fixed) cells.push_back(*setup_.fixed);
      cells = step.stage(stage, first_axis, with_ghosts(problem, cells, {}), start);
    }
    cells.push_back(max(wave_rates(problem, setup_.spacing, cells)));
    cells.push_back(step.next_counts());
    return cells;
  }

  const Setup& setup_;
  Fields fields_;
  Jit<Fields(const Fields&, const Fields&, int)> step_;
};

}  // namespace

std::unique_ptr<Integrator> whole_grid_integrator(const Setup& setup, const Fields& fields) {
  return std::make_unique<WholeGridIntegrator>(setup, fields);
}

}  // namespace frit::sim
