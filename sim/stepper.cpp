#include "stepper.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "domain.hpp"
#include "flood_maps.hpp"

namespace frit::sim {

Stepper::Stepper(const Problem& problem, const NamedTensors& initial, const SolverOptions& options,
                 std::shared_ptr<Network> network, const std::optional<Progress>& progress)
    : setup_{problem, options}, network_(std::move(network)) {
  validate(problem);
  if (options.precision != f32 && options.precision != f64)
    reject("the solvers compute in f32 or f64, not in {}", name_of(options.precision));
  if (!kept_maps(options).empty() && problem.equation == Equation::euler)
    reject("{} is for shallow water, not for a gas", kept_maps(options)[0]);
  if (!(options.flood_depth > 0) || std::isinf(options.flood_depth))
    reject("flood_depth is {}, but must be positive", options.flood_depth);
  measure_grid(initial, progress.has_value());
  if (progress) clock_ = progress->clock;
  const Fields fields = adopt(initial);
  if (problem.equation == Equation::shallow_water && problem.scheme != Scheme::kp07) {
    if (const auto cell = find_cell(fields[0] == 0, fields))
      require_kp07(problem, "a dry " + *cell);
  }
  const Tensor rates = wave_rates(problem, setup_.spacing, fields);
  if (!progress) clock_.rate = network_->largest(max(rates).item<double>());
  if (std::isinf(clock_.rate))
    reject("the initial state is not physical in {}", find_cell(isinf(rates), fields).value_or(""));
  forcing_.emplace(setup_, *network_);
  forcing_->require_cover(clock_.time(), clock_.time());
  ledger_.emplace(setup_, *network_);
  make_integrator(fields);
  books_ = progress && progress->books ? *progress->books
                                       : Books{volume("h"), volume("infiltration"), clock_.time()};
  integrator_->accounts = ledger_->open(std::exchange(books_.ledger, {}));
  upload_clock();
}

void Stepper::make_integrator(const Fields& fields) {
  integrator_ = network_->neighbours.empty() ? whole_grid_integrator(setup_, *ledger_)
                                             : block_integrator(setup_, *ledger_, *network_);
  if (setup_.problem.scheme == Scheme::kp07 && setup_.options.skip_dry_tiles)
    integrator_ = tile_integrator(setup_, *ledger_, *network_, std::move(integrator_));
  integrator_->hold(fields);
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
  names.insert(names.end(),
               {"bed", "manning", "conductivity", "suction", "moisture_deficit", "infiltration",
                "max_depth", "max_level", "max_speed", "max_hazard", "arrival_time"});
  if (resumes) names.insert(names.end(), {"h_remainder", "infiltration_remainder"});
  for (const auto& [name, field] : initial) {
    if (std::ranges::count(names, name) == 0)
      reject("the initial state has '{}', which is no field of this equation", name);
    if (field.shape() != shape) reject("'{}' and '{}' differ in shape", name, names[0]);
  }
}

void Stepper::keep_remainder() {
  setup_.keeps_remainder = true;
  for (const int axis : {y_axis, x_axis})
    setup_.inward.at(axis) = inward_signs(setup_, axis, network_->cells.at(axis));
}

Fields Stepper::adopt(const NamedTensors& initial) {
  const Problem& problem = setup_.problem;
  const Shape shape = setup_.shape();
  const std::size_t count = setup_.block.size();
  // Going through the host leaves the solver with memory of its own, whatever the caller does next.
  const auto values_of = [&](const std::string& name, double otherwise) {
    return initial.contains(name) ? initial.at(name).to_vector<double>()
                                  : std::vector<double>(count, otherwise);
  };
  const std::vector<double> bed = values_of("bed", 0);
  const auto field_of = [&](const std::string& name) {
    const bool is_time = name == "arrival_time";
    const double nothing = is_time ? INFINITY : 0;
    std::vector<double> values = values_of(name, nothing);
    for (std::size_t i = 0; i < count; ++i) {
      if (std::isnan(bed[i]) || (is_time && std::isnan(values[i]))) values[i] = nothing;
    }
    return upload(values, shape, setup_.options);
  };
  Fields fields;
  for (const std::string& name : field_names(problem.equation)) fields.push_back(field_of(name));
  if (initial.contains("bed")) {
    if (const auto cell = find_cell(isinf(upload(bed, shape, setup_.options)), fields))
      reject("the bed is not finite in {}", *cell);
  }
  lay_bed(setup_, bed, *network_);
  lay_sides(setup_, bed, lay_ground(setup_, initial), *network_);
  if (initial.contains("infiltration"))
    checked_map(setup_, initial.at("infiltration"), "infiltration");
  setup_.has_rain = !is_nothing(problem.rain);
  if (setup_.has_rain || problem.rain_maps.map || !problem.sources.empty() ||
      !open_axes(problem).empty() || !setup_.fixed.empty() || !setup_.soil.empty())
    keep_remainder();
  const std::vector<std::string> names = state_names(setup_);
  Fields maps;
  for (const std::string& name : kept_maps(setup_.options)) maps.push_back(field_of(name));
  while (fields.size() + maps.size() < names.size())
    fields.push_back(field_of(names[fields.size()]));
  // A restart has them already, and they must keep their bits.
  if (clock_.steps == 0)
    maps = updated_maps(setup_.options, fields, maps, upload({clock_.time()}, {}, setup_.options));
  eval(maps);
  fields.insert(fields.end(), maps.begin(), maps.end());
  if (const Law law(problem); law.is_gas() && law.gravity() != 0)
    setup_.fixed = {upload(std::vector<double>(count, 1), shape, setup_.options)};
  return fields;
}

void Stepper::upload_clock() {
  integrator_->drive(forcing_->leg(clock_.target, clock_.tick * ticks_per_leg));
  integrator_->rate = upload({clock_.rate}, {}, setup_.options);
  integrator_->tick = upload({clock_.tick}, {}, setup_.options);
  integrator_->counts =
      tensor<std::int64_t>({clock_.ticks_left, clock_.steps}, setup_.options.device);
}

void Stepper::close_leg() {
  const double now = clock_.time();
  const auto [rain, sources] = forcing_->supplied(books_.until, now);
  books_.supplied = {books_.supplied.rain + rain, books_.supplied.sources + sources};
  books_.until = now;
  clock_ = {now, 0, 0, clock_.steps, clock_.rate};
}

void Stepper::replace(int column, const Series& series) {
  if (!series.times.empty() && is_past(series.times[0], clock_.time()))
    reject("the series starts at the time {}, but the run is at {}", series.times[0],
           clock_.time());
  close_leg();
  forcing_->replace(column, series);
  upload_clock();
}

void Stepper::set_rain(const Series& rain) {
  validate_series(rain, "rain", 0);
  if (!setup_.has_rain && !is_nothing(rain)) {
    require_kp07(setup_.problem, "rain");
    Fields fields = integrator_->fields();
    if (!setup_.keeps_remainder) {
      fields.insert(
          fields.begin() + std::ssize(field_names(setup_.problem.equation)),
          upload(std::vector<double>(setup_.block.size()), setup_.shape(), setup_.options));
      keep_remainder();
    }
    setup_.has_rain = true;
    const Fields accounts = integrator_->accounts;
    make_integrator(fields);
    integrator_->accounts = accounts;
    upload_clock();
  }
  replace(Forcing::rain_column, rain);
}

void Stepper::set_source(std::size_t number, const Series& discharge) {
  validate_series(discharge, fmt::format("the discharge of sources[{}]", number), 0);
  replace(forcing_->source_column(number), discharge);
}

void Stepper::set_inflow(std::size_t number, const std::string& name, const Series& value) {
  Stretch& stretch = setup_.stretches.at(number);
  if (!stretch.boundary.values.contains(name))
    reject("{} was made without '{}', and so cannot change it", stretch.name, name);
  Boundary changed = stretch.boundary;
  changed.values[name] = value;
  validate_side(setup_.problem, changed, stretch.axis, stretch.name);
  const bool fixed = fixes_discharge(stretch.boundary, stretch.axis);
  if (!fixed && fixes_discharge(changed, stretch.axis))
    reject("{} was made as a reservoir, with '{}' of 0, and so takes no other", stretch.name, name);
  replace(stretch.series.at(name == "discharge" ? discharge_name(stretch.axis) : name), value);
  // The next change of a gas is checked together with this one.
  if (setup_.problem.equation == Equation::euler) stretch.boundary = changed;
}

void Stepper::advance_to(double time, std::int64_t max_steps) {
  if (!(time >= clock_.time()) || std::isinf(time))
    reject("cannot advance from the time {} to {}", clock_.time(), time);
  forcing_->require_cover(clock_.time(), time);
  const std::int64_t last_step =
      clock_.steps + std::min(max_steps, std::numeric_limits<std::int64_t>::max() - clock_.steps);
  do {
    // A leg that was paused goes on, so that a pause changes no bits.
    const double stop =
        std::min(time, forcing_->next_row(clock_.ticks_left > 0 ? books_.until : clock_.target));
    if (stop != clock_.target) {
      close_leg();
      const Clock closed = clock_;
      clock_.tick = (stop - clock_.target) / static_cast<double>(ticks_per_leg);
      clock_.ticks_left = clock_.tick > 0 ? ticks_per_leg : 0;
      clock_.target = stop;
      try {
        upload_clock();
      } catch (...) {
        clock_ = closed;  // a map of rain was refused, and no step may go without it
        throw;
      }
    }
    finish_leg(last_step);
  } while (!clock_.is_at(time) && clock_.steps < last_step);
}

void Stepper::finish_leg(std::int64_t last_step) {
  const Method& method = method_of(setup_.problem.scheme);
  const double time = clock_.target;
  constexpr double longest_batch = 64;
  while (true) {
    if (std::isinf(clock_.rate)) report_blow_up();
    if (clock_.ticks_left == 0 || clock_.steps >= last_step) return;
    // The device picks each step's length. The host only guesses how many steps it can queue.
    const double expected =
        (time - clock_.time()) * clock_.rate / setup_.problem.courant.value_or(method.courant);
    const std::int64_t batch =
        std::min(static_cast<std::int64_t>(std::clamp(0.9 * expected, 1.0, longest_batch)),
                 last_step - clock_.steps);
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

NamedTensors Stepper::state() const {
  const std::vector<std::string> names = state_names(setup_);
  NamedTensors named;
  // A reshape is a handle of its own, so that `assign` to it leaves the solver alone.
  for (const Tensor& field : integrator_->fields())
    named[names.at(named.size())] = reshape(field, field.shape());
  return named;
}

NamedTensors Stepper::fields() const {
  NamedTensors named = state();
  std::erase_if(named, [](const auto& entry) { return entry.first.ends_with("_remainder"); });
  present_maps(setup_, named);
  return named;
}

bool Stepper::is_cut_off() const {
  bool has_outlet = false;
  for (const Stretch& stretch : setup_.stretches) {
    if (!is_outlet(stretch.boundary)) continue;
    if (stretch.width > 0) return false;
    has_outlet = has_outlet || stretch.first < stretch.stop;
  }
  return has_outlet;
}

Progress Stepper::progress() const {
  Books books = books_;
  books.ledger = ledger_->read(integrator_->accounts);
  return {clock_, books};
}

double Stepper::volume(const std::string& name) const {
  const NamedTensors named = state();
  double depths = 0;
  for (const std::string& part : {name, name + "_remainder"}) {
    if (named.contains(part))
      depths += network_->total(reshape(named.at(part), {-1}).to_vector<double>());
  }
  return depths * setup_.cell_area();
}

WaterBalance Stepper::balance() const {
  if (setup_.problem.equation == Equation::euler) reject("a gas has no water balance");
  const auto [in, out] = ledger_->totals(integrator_->accounts);
  const Forcing::Supplied lately = forcing_->supplied(books_.until, clock_.time());
  const double rain = books_.supplied.rain + lately.rain, area = setup_.cell_area();
  const double sources = books_.supplied.sources + lately.sources;
  const double soaked = volume("infiltration") - books_.soaked;
  return {books_.volume, rain + sources + in * area, out * area + soaked, volume("h"), rain,
          soaked};
}

Section Stepper::section(const Polyline& points, std::string_view name) const {
  return {setup_, *network_, points, name};
}

std::vector<double> Stepper::discharges_through(const std::vector<Section>& sections) const {
  const Fields planes = sections.empty() ? Fields() : integrator_->discharges();
  std::vector<double> discharges;
  for (const Section& one : sections) discharges.push_back(one.discharge(planes, *network_));
  return discharges;
}

}  // namespace frit::sim
