#include <frit/jit.hpp>

#include "integrator.hpp"

namespace frit::sim {
namespace {

class WholeGridIntegrator final : public Integrator {
 public:
  WholeGridIntegrator(const Setup& setup, const Ledger& ledger, Fields fields)
      : setup_(setup),
        ledger_(ledger),
        fields_(std::move(fields)),
        step_([this](const auto&... arguments) { return trace(arguments...); },
              {.fast_math = setup.options.fast_math, .tune = setup.options.tune}) {}

  void step(int first_axis) override {
    std::tie(fields_, accounts, rate, counts) =
        step_(fields_, accounts, {rate, counts, tick}, first_axis);
  }

  [[nodiscard]] Fields fields() const override { return fields_; }

 private:
  /// The fields, the accounts, the rate and the counts.
  using State = std::tuple<Fields, Fields, Tensor, Tensor>;

  [[nodiscard]] State trace(const Fields& start, const Fields& earlier_accounts,
                            const Fields& clock, int first_axis) const {
    const Step step(setup_, clock);
    Fields cells = start;
    std::vector<Fields> crossed;
    for (int stage = 0; stage < method_of(setup_.problem.scheme).stages; ++stage) {
      const Fields around = with_ghosts(setup_, setup_.operands(cells), {}, clock[0]);
      Step::Result result = step.stage(stage, first_axis, setup_.block, around, cells, start);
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
};

}  // namespace

std::unique_ptr<Integrator> whole_grid_integrator(const Setup& setup, const Ledger& ledger,
                                                  const Fields& fields) {
  return std::make_unique<WholeGridIntegrator>(setup, ledger, fields);
}

}  // namespace frit::sim
