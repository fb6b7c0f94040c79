#include "stepper.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "domain.hpp"

namespace frit::sim {
namespace {

constexpr const char* remainder_name = "h_remainder";

}  // namespace

Stepper::Stepper(const Problem& problem, const NamedTensors& initial, const SolverOptions& options,
                 std::shared_ptr<Network> network, const std::optional<Progress>& progress)
    : setup_{problem, options}, network_(std::move(network)) {
  validate(problem);
  if (options.precision != f32 && options.precision != f64)
    reject("the solvers compute in f32 or f64, not in {}", name_of(options.precision));
  if (options.max_depth && problem.equation == Equation::euler)
    reject("max_depth is for shallow water, not for a gas");
  measure_grid(initial, progress.has_value());
  const Fields fields = adopt(initial);
  if (problem.equation == Equation::shallow_water && problem.scheme != Scheme::kp07) {
    if (const auto cell = find_cell(fields[0] == 0, fields))
      require_kp07(problem, "a dry " + *cell);
  }
  const Tensor rates = wave_rates(problem, setup_.spacing, fields);
  clock_ = progress ? progress->clock : Clock{.rate = network_->largest(max(rates).item<double>())};
  if (std::isinf(clock_.rate))
    reject("the initial state is not physical in {}", find_cell(isinf(rates), fields).value_or(""));
  ledger_.emplace(setup_, *network_);
  integrator_ = network_->neighbours.empty()
                    ? whole_grid_integrator(setup_, *ledger_, fields)
                    : block_integrator(setup_, *ledger_, fields, *network_);
  if (problem.equation == Equation::shallow_water)
    books_ = progress && progress->books ? *progress->books : Books{clock_.time(), volume()};
  integrator_->accounts = ledger_->open(std::exchange(books_.ledger, {}));
  upload_clock();
}

void Stepper::measure_grid(const NamedTensors& initial, bool resumes) {
  std::vector<std::string> names = field_names(setup_.problem.equation);
  for (const std::size_t needed : {0, 3}) {
    if (needed < names.size() && !initial.contains(names[needed]))
      reject("the initial state lacks '{}'", names[needed]);
  }
  const Shape shape = initial.at(names[0]).shape();
  if (shape.size() != 2 || shape[0] * shape[1] == 0)
    reject("'{}' must have two axes, y and x, and at least one cell", names[0]);
  if (!network_) network_ = std::make_shared<Network>(std::array{shape[0], shape[1]});
  for (const int axis : {y_axis, x_axis}) {
    setup_.spacing.at(axis) =
        setup_.problem.size.at(1 - axis) / static_cast<double>(network_->cells.at(axis));
  }
  setup_.block = network_->block;
  names.insert(names.end(), {"bed", "max_depth"});
  if (resumes) names.emplace_back(remainder_name);
  for (const auto& [name, field] : initial) {
    if (std::ranges::count(names, name) == 0)
      reject("the initial state has '{}', which is no field of this equation", name);
    if (field.shape() != shape) reject("'{}' and '{}' differ in shape", name, names[0]);
  }
}

Fields Stepper::adopt(const NamedTensors& initial) {
  const Problem& problem = setup_.problem;
  const Shape shape{setup_.block.extent[y_axis], setup_.block.extent[x_axis]};
  const std::size_t count = shape[0] * shape[1];
  // Going through the host leaves the solver with memory of its own, whatever the caller does next.
  const auto values_of = [&](const std::string& name) {
    return initial.contains(name) ? initial.at(name).to_vector<double>()
                                  : std::vector<double>(count);
  };
  const std::vector<double> bed = values_of("bed");
  const auto field_of = [&](const std::string& name) {
    std::vector<double> values = values_of(name);
    for (std::size_t i = 0; i < count; ++i) values[i] = std::isnan(bed[i]) ? 0 : values[i];
    return upload(values, shape, setup_.options);
  };
  Fields fields;
  for (const std::string& name : field_names(problem.equation)) fields.push_back(field_of(name));
  double lowest = 0;
  if (initial.contains("bed")) {
    if (const auto cell = find_cell(isinf(upload(bed, shape, setup_.options)), fields))
      reject("the bed is not finite in {}", *cell);
    lowest = lay_bed(setup_, bed, *network_);
  }
  std::vector<std::int64_t> inside{
      std::ranges::count_if(bed, [](double height) { return !std::isnan(height); })};
  network_->add_up(inside);
  domain_cells_ = static_cast<double>(inside[0]);
  const double finest = std::ranges::min(setup_.spacing);
  if (const double speed = arriving_speed(problem, finest, lowest); speed > 0)
    setup_.least_rate = upload({speed / finest}, {}, setup_.options);
  setup_.keeps_remainder =
      problem.rain != 0 || !open_axes(problem).empty() || !setup_.fixed.empty();
  if (setup_.keeps_remainder) {
    fields.push_back(field_of(remainder_name));
    for (const int axis : {y_axis, x_axis})
      setup_.faces.at(axis) = face_rules(setup_, axis, network_->cells.at(axis));
  }
  if (setup_.options.max_depth)
    eval({fields.emplace_back(maximum(field_of("max_depth"), fields[0]))});
  if (const Law law(problem); law.is_gas() && law.gravity() != 0)
    setup_.fixed = {upload(std::vector<double>(count, 1), shape, setup_.options)};
  return fields;
}

void Stepper::upload_clock() {
  integrator_->rate = upload({clock_.rate}, {}, setup_.options);
  integrator_->tick = upload({clock_.tick}, {}, setup_.options);
  integrator_->counts =
      tensor<std::int64_t>({clock_.ticks_left, clock_.steps}, setup_.options.device);
}

void Stepper::advance_to(double time, std::int64_t max_steps) {
  if (!(time >= clock_.time()) || std::isinf(time))
    reject("cannot advance from the time {} to {}", clock_.time(), time);
  if (time != clock_.target) {
    clock_.tick = (time - clock_.time()) / static_cast<double>(ticks_per_leg);
    clock_.ticks_left = clock_.tick > 0 ? ticks_per_leg : 0;
    clock_.target = time;
    upload_clock();
  }
  const Method& method = method_of(setup_.problem.scheme);
  constexpr double longest_batch = 64;
  for (const std::int64_t first = clock_.steps;;) {
    if (std::isinf(clock_.rate)) report_blow_up();
    if (clock_.ticks_left == 0 || clock_.steps - first >= max_steps) return;
    // The device picks each step's length. The host only guesses how many steps it can queue.
    const double expected =
        (time - clock_.time()) * clock_.rate / setup_.problem.courant.value_or(method.courant);
    const std::int64_t batch =
        std::min(static_cast<std::int64_t>(std::clamp(0.9 * expected, 1.0, longest_batch)),
                 max_steps - (clock_.steps - first));
    for (std::int64_t step = clock_.steps; step < clock_.steps + batch; ++step)
      integrator_->step(method.alternates && step % 2 == 1 ? y_axis : x_axis);
    const std::vector<std::int64_t> counts = integrator_->counts.to_vector<std::int64_t>();
    const bool stalled = counts[1] == clock_.steps;
    clock_.ticks_left = counts[0];
    clock_.steps = counts[1];
    clock_.rate = integrator_->rate.item<double>();
    if (stalled && clock_.steps == 0) reject("the time {} is more than 2^50 steps away", time);
    if (stalled) report_blow_up();
  }
}

std::optional<std::string> Stepper::find_cell(const Tensor& faulty, const Fields& fields) {
  const Block& block = network_->block;
  const std::int64_t width = network_->cells[x_axis];
  const auto local = argmax(faulty).item<std::int64_t>();
  const std::int64_t own = (block.first[y_axis] + local / block.extent[x_axis]) * width +
                           block.first[x_axis] + local % block.extent[x_axis];
  const double claim = any(faulty).item<bool>() ? -static_cast<double>(own) : -INFINITY;
  const double first = network_->largest(claim);
  if (std::isinf(first)) return std::nullopt;
  const auto position = static_cast<std::int64_t>(-first);
  std::string text = fmt::format("cell x = {}, y = {} (", position % width, position / width);
  const std::vector<std::string> names = field_names(setup_.problem.equation);
  for (std::size_t i = 0; i < names.size(); ++i) {
    const double value = claim == first ? fields[i].to_vector<double>()[local] : -INFINITY;
    const bool is_nan = network_->largest(std::isnan(value) ? 1 : 0) > 0;
    text += fmt::format("{}{} = {:g}", i == 0 ? "" : ", ", names[i],
                        is_nan ? NAN : network_->largest(value));
  }
  return text + ")";
}

void Stepper::report_blow_up() {
  const Fields fields = integrator_->fields();
  const Tensor rates = wave_rates(setup_.problem, setup_.spacing, fields);
  const double fastest = network_->largest(max(rates).item<double>());
  throw BlowUp(fmt::format(
      "the solution blew up in step {}, at the time {:g}, in {}; try a lower courant{}",
      clock_.steps, clock_.time(), find_cell(rates == fastest, fields).value_or("no cell"),
      setup_.problem.equation == Equation::shallow_water && setup_.problem.scheme != Scheme::kp07
          ? ", or kp07 if cells fall dry"
          : ""));
}

std::vector<std::string> Stepper::state_names() const {
  std::vector<std::string> names = field_names(setup_.problem.equation);
  if (setup_.keeps_remainder) names.emplace_back(remainder_name);
  if (setup_.options.max_depth) names.emplace_back("max_depth");
  return names;
}

NamedTensors Stepper::state() const {
  const std::vector<std::string> names = state_names();
  NamedTensors named;
  // A reshape is a handle of its own, so that `assign` to it leaves the solver alone.
  for (const Tensor& field : integrator_->fields())
    named[names.at(named.size())] = reshape(field, field.shape());
  return named;
}

NamedTensors Stepper::fields() const {
  NamedTensors named = state();
  named.erase(remainder_name);
  return named;
}

Progress Stepper::progress() const {
  return {clock_, Books{books_.since, books_.volume, ledger_->read(integrator_->accounts)}};
}

double Stepper::volume() const {
  const NamedTensors named = state();
  double depths = network_->total(named.at("h").to_vector<double>());
  if (setup_.keeps_remainder)
    depths += network_->total(named.at(remainder_name).to_vector<double>());
  return depths * cell_area();
}

WaterBalance Stepper::balance() const {
  if (setup_.problem.equation == Equation::euler) reject("a gas has no water balance");
  const auto [in, out] = ledger_->totals(integrator_->accounts);
  const double rain =
      setup_.problem.rain * (clock_.time() - books_.since) * domain_cells_ * cell_area();
  return {books_.volume, rain + in * cell_area(), out * cell_area(), volume(), rain};
}

Solver::Solver(const Problem& problem, const NamedTensors& initial, const SolverOptions& options)
    : stepper_(std::make_unique<Stepper>(problem, initial, options)) {}
Solver::Solver(Solver&&) noexcept = default;
Solver& Solver::operator=(Solver&&) noexcept = default;
Solver::~Solver() = default;

void Solver::advance_to(double time, std::int64_t max_steps) {
  stepper_->advance_to(time, max_steps);
}
double Solver::time() const { return stepper_->clock().time(); }
std::int64_t Solver::steps() const { return stepper_->clock().steps; }
NamedTensors Solver::fields() const { return stepper_->fields(); }
WaterBalance Solver::balance() const { return stepper_->balance(); }

}  // namespace frit::sim
