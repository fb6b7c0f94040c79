#include "stepper.hpp"

#include <algorithm>
#include <cmath>

namespace frit::sim {

Stepper::Stepper(const Problem& problem, const NamedTensors& initial, const SolverOptions& options,
                 std::shared_ptr<Network> network, const std::optional<Clock>& clock)
    : setup_{problem, options}, network_(std::move(network)) {
  validate(problem);
  if (options.precision != f32 && options.precision != f64)
    reject("the solvers compute in f32 or f64, not in {}", name_of(options.precision));
  if (options.max_depth && problem.equation == Equation::euler)
    reject("max_depth is for shallow water, not for a gas");
  const Fields fields = adopt(initial);
  if (problem.equation == Equation::shallow_water && problem.scheme != Scheme::kp07) {
    if (const auto cell = find_cell(fields[0] == 0, fields))
      require_kp07(problem, "a dry " + *cell);
  }
  const Tensor rates = wave_rates(problem, setup_.spacing, fields);
  clock_ = clock.value_or(Clock{.rate = network_->largest(max(rates).item<double>())});
  if (std::isinf(clock_.rate))
    reject("the initial state is not physical in {}", find_cell(isinf(rates), fields).value_or(""));
  integrator_ = network_->neighbours.empty() ? whole_grid_integrator(setup_, fields)
                                             : block_integrator(setup_, fields, *network_);
  upload_clock();
}

Fields Stepper::adopt(const NamedTensors& initial) {
  const SolverOptions& options = setup_.options;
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
  if (options.max_depth) names.emplace_back("max_depth");
  for (const auto& [name, field] : initial) {
    if (name != "bed" && name != "max_depth" && std::ranges::count(names, name) == 0)
      reject("the initial state has '{}', which is no field of this equation", name);
    if (field.shape() != shape) reject("'{}' and '{}' differ in shape", name, names[0]);
  }
  // Going through the host leaves the solver with memory of its own, whatever the caller does next.
  const auto copy_of = [&](const Tensor& field) {
    std::vector<std::byte> bytes(field.size() * size_of(options.precision));
    field.read(bytes.data(), options.precision);
    return tensor(bytes.data(), field.size(), shape, options.precision, options.device);
  };
  Fields fields;
  for (const std::string& name : names) {
    fields.push_back(copy_of(initial.contains(name) ? initial.at(name)
                             : name == "max_depth"  ? fields[0]
                                                    : zeros(shape, f32, options.device)));
  }
  const Law law(setup_.problem);
  double lowest = 0;
  if (initial.contains("bed")) {
    const Tensor bed = copy_of(initial.at("bed"));
    if (const auto cell = find_cell(isnan(bed) | isinf(bed), fields))
      reject("the bed is not finite in {}", *cell);
    lowest = -network_->largest(-min(bed).item<double>());
    const double highest = network_->largest(max(bed).item<double>());
    if (highest != lowest) require_kp07(setup_.problem, "an uneven bed");
    if (setup_.problem.scheme == Scheme::kp07 && (lowest != 0 || highest != 0)) setup_.fixed = bed;
  }
  if (law.is_gas() && law.gravity() != 0) setup_.fixed = copy_of(ones(shape, f32, options.device));
  setup_.arriving_speed = arriving_speed(setup_.problem, std::ranges::min(setup_.spacing), lowest);
  return fields;
}

void Stepper::upload_clock() {
  integrator_->rate = scalar_of(clock_.rate, setup_.options);
  integrator_->tick = scalar_of(clock_.tick, setup_.options);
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

NamedTensors Stepper::fields() const {
  std::vector<std::string> names = field_names(setup_.problem.equation);
  names.emplace_back("max_depth");
  NamedTensors named;
  // A reshape is a handle of its own, so that `assign` to it leaves the solver alone.
  for (const Tensor& field : integrator_->fields())
    named[names.at(named.size())] = reshape(field, field.shape());
  return named;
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

}  // namespace frit::sim
