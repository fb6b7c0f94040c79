#include <frit/jit.hpp>

#include "integrator.hpp"

namespace frit::sim {
namespace {

class WholeGridIntegrator final : public Integrator {
 public:
  WholeGridIntegrator(const Setup& setup, const Ledger& ledger)
      : setup_(setup),
        ledger_(ledger),
        step_([this](const auto&... arguments) { return trace(arguments...); },
              {.fast_math = setup.options.fast_math, .tune = setup.options.tune}),
        discharges_([this](const Fields& cells, const Fields& clock) {
          const Step step(setup_, clock);
          return step.discharges(with_ghosts(setup_, setup_.operands(cells), {}, step));
        }) {}

  void step(int first_axis) override {
    std::tie(fields_, accounts, rate, counts) = step_(fields_, accounts, clock(), first_axis);
  }

  [[nodiscard]] Fields fields() const override { return fields_; }
  void hold(const Fields& fields) override { fields_ = fields; }
  [[nodiscard]] Fields discharges() override { return discharges_(fields_, clock()); }

 private:
  /// The fields, the accounts, the rate and the counts.
  using State = std::tuple<Fields, Fields, Tensor, Tensor>;

  [[nodiscard]] State trace(const Fields& start, const Fields& earlier_accounts,
                            const Fields& clock, int first_axis) const {
    const Step step(setup_, clock);
    Fields cells = start;
    std::vector<Fields> crossed;
    for (int stage = 0; stage < method_of(setup_.problem.scheme).stages; ++stage) {
      const Fields around = with_ghosts(setup_, setup_.operands(cells), {}, step);
      Step::Result result =
          step.stage(stage, first_axis, Block{{}, setup_.block.extent}, around, cells, start);
      cells = std::move(result.cells);
      crossed.push_back(std::move(result.crossed));
    }
    return {cells, ledger_.add(earlier_accounts, crossed),
            max(wave_rates(setup_.problem, setup_.spacing, cells)), step.next_counts()};
  }

  const Setup& setup_;
  const Ledger& ledger_;
  Fields fields_;
  Jit<State(const Fields&, const Fields&, const Fields&, int)> step_;
  Jit<Fields(const Fields&, const Fields&)> discharges_;
};

}  // namespace

std::unique_ptr<Integrator> whole_grid_integrator(const Setup& setup, const Ledger& ledger) {
  return std::make_unique<WholeGridIntegrator>(setup, ledger);
}

}  // namespace frit::sim
